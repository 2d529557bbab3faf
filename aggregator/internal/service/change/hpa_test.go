package change

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

var withHPA, undo = Options{WithHPA: Utilization}, Options{Undo: true}

func TestASecondChangeDuringTheRolloutIsUndoneAlone(t *testing.T) {
	for name, test := range map[string]struct {
		second Options
		undone string
	}{
		"memory":              {Options{}, "573m 1Gi at 500m"},
		"a node selector":     {Options{NodeSelector: map[string]string{"pool": "a"}}, "573m 1Gi at 500m"},
		"memory with the HPA": {withHPA, "573m 1Gi at 87%"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			finishFirst := s.commit(withHPA)
			s.advise(573, 700, 500, 500)
			s.commit(test.second)
			require.Equal(t, "573m 700Mi at 500m", s.state())
			s.complete(undo)
			assert.Equal(t, test.undone, s.state())

			require.NoError(t, finishFirst(), "the first change still gets its last step")
			assert.Equal(t, "573m 1Gi at 87%", s.state())
			s.complete(undo)
			assert.Equal(t, "1 1Gi at 50%", s.state(), "and can still be undone")
			assert.Empty(t, s.hpa().Annotations)
			assert.NotContains(t, s.deployment().Annotations, workload.ChangeKey)
		})
	}
}

func TestAnUndoOvertakesAChangeThatWaits(t *testing.T) {
	s := newSite(t)
	finish := s.commit(withHPA)
	s.commit(undo)
	require.ErrorIs(t, finish(), ErrOvertaken)
	assert.Equal(t, "1 1Gi at 500m", s.state())
}

func TestARunThatIsOvertakenSaysWhatItWrote(t *testing.T) {
	s := newSite(t)
	first := s.once(call.writesHPA, func(c call) (*http.Response, error) {
		defer s.complete(withHPA)
		return c.send()
	})
	err := first.Commit(t.Context(), s.prepare(first, withHPA))
	require.ErrorIs(t, err, ErrOvertaken)
	assert.ErrorContains(t, err, "gave HPA web an AverageValue target")
	assert.Equal(t, "573m 1Gi at 87%", s.state())
}

func TestALastStepStopsARunThatIsAboutToWriteTheTemplate(t *testing.T) {
	s := newSite(t)
	finishFirst := s.commit(withHPA)
	s.roll()
	s.advise(2000, 1024, 500, 500)
	second := s.once(call.writesTemplate, func(c call) (*http.Response, error) {
		assert.NoError(t, finishFirst())
		return c.send()
	})
	require.ErrorIs(t, second.Commit(t.Context(), s.prepare(second, withHPA)), ErrOvertaken)
	assert.Equal(t, "573m 1Gi at 87%", s.state())
}

func TestOneFailedCallStopsNothing(t *testing.T) {
	for name, test := range map[string]struct {
		matches func(call) bool
		carry   func(call) (*http.Response, error)
	}{
		"the answer to the claim":      {func(c call) bool { return c.writes("/deployments/", "/metadata") }, call.loseAnswer},
		"the answer to the first step": {call.writesHPA, call.loseAnswer},
		"the first step":               {call.writesHPA, call.unavailable},
		"the answer to the template":   {call.writesTemplate, call.loseAnswer},
		"a list of pods":               {func(c call) bool { return strings.HasSuffix(c.URL.Path, "/pods") }, call.unavailable},
		"the answer to the last step":  {func(c call) bool { return c.writesHPA() && strings.Contains(c.body, "averageUtilization") }, call.loseAnswer},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			client := s.once(test.matches, test.carry)
			change := s.prepare(client, withHPA)
			require.NoError(t, client.Commit(t.Context(), change))
			s.roll()
			require.NoError(t, client.Finish(t.Context(), change))
			assert.Equal(t, "573m 1Gi at 87%", s.state())
		})
	}
}

func TestATemplateThatComesLateFindsTheChangeTakenBack(t *testing.T) {
	s := newSite(t)
	var late call
	client := s.once(call.writesTemplate, func(c call) (*http.Response, error) {
		late = c
		return c.unavailable()
	})
	require.Error(t, client.Commit(t.Context(), s.prepare(client, withHPA)))
	late.arrive()
	assert.Equal(t, "1 1Gi at 50%", s.state())
	assert.Empty(t, s.hpa().Annotations)
}

func TestALowerScalePointIsUndoneWhereverItWasCutShort(t *testing.T) {
	for name, isLast := range map[string]func(call) bool{"the first step": call.writesHPA, "the template": call.writesTemplate} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.advise(200, 1024, 500, 180)
			crashed := false
			client := s.client(func(c call) (*http.Response, error) {
				if crashed {
					return nil, errCut
				} else if isLast(c) {
					crashed = true
				}
				return c.send()
			})
			_ = client.Commit(t.Context(), s.prepare(client, withHPA))
			require.Equal(t, []int64{180}, s.scalePoints())
			s.complete(undo)
			assert.Equal(t, "1 1Gi at 50%", s.state())
		})
	}
}

func TestAnUndoKeepsTheScalePointOfAnHPAThatCameLater(t *testing.T) {
	s := newSite(t)
	hpa, hpas := s.hpa(), s.Client.AutoscalingV2().HorizontalPodAutoscalers(s.ref.Namespace)
	require.NoError(t, hpas.Delete(t.Context(), "web", metav1.DeleteOptions{}))
	s.advise(500, 1024, 500, 500)
	s.complete(Options{})
	hpa.ResourceVersion = ""
	_, err := hpas.Create(t.Context(), hpa, metav1.CreateOptions{})
	require.NoError(t, err)
	s.complete(undo)
	assert.Equal(t, "1 1Gi at 25%", s.state())
}

func TestATargetStaysAValueWhereNoPercentageComesNear(t *testing.T) {
	s := newSite(t)
	s.advise(30000, 1024, 500, 500)
	s.complete(withHPA)
	assert.Equal(t, "30 1Gi at 500m", s.state(), "1% would be 300m")
	s.complete(undo)
	assert.Equal(t, "1 1Gi at 50%", s.state())
}

func TestARecordFromABackupCanBeUndone(t *testing.T) {
	s := newSite(t)
	s.complete(withHPA)
	backup, deployments := s.deployment(), s.Client.AppsV1().Deployments(s.ref.Namespace)
	require.NoError(t, deployments.Delete(t.Context(), "web", metav1.DeleteOptions{}))
	backup.ObjectMeta = metav1.ObjectMeta{Name: "web", Annotations: backup.Annotations}
	_, err := deployments.Create(t.Context(), backup, metav1.CreateOptions{FieldManager: "velero-server"})
	require.NoError(t, err)
	s.complete(undo)
	assert.Equal(t, "1 1Gi at 50%", s.state())
	assert.NotContains(t, s.deployment().Annotations, workloads.PreviousKey)
}
