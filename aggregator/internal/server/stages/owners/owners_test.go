package owners

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
)

type fixedMapper struct{ meta.RESTMapper }

func (fixedMapper) Reset() {}

func TestAKindWhoseWebhookIsBrokenHoldsIngestUpOnce(t *testing.T) {
	version := schema.GroupVersion{Group: "example.com", Version: "v1"}
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{version})
	mapper.Add(version.WithKind("Shard"), meta.RESTScopeNamespace)
	client := fake.NewSimpleMetadataClient(fake.NewTestScheme())
	client.PrependReactor("get", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewInternalError(errors.New("conversion webhook timed out"))
	})
	r := New(client, fixedMapper{mapper}, nil)
	shard := func(name string) workload.Ref {
		return workload.Ref{Group: version.Group, Kind: "Shard", Namespace: "shop", Name: name}
	}
	resolve := func(name string) workload.Ref {
		ref, err := r.Workload(t.Context(), owner.Pod{Controller: shard(name)})
		require.NoError(t, err)
		return ref
	}

	db := workload.Ref{Group: "apps", Kind: "StatefulSet", Namespace: "shop", Name: "db"}
	r.links.set(shard("known"), db, time.Now().Add(-2*recheckAfter))
	assert.Equal(t, db, resolve("known"))
	assert.Empty(t, client.Actions(), "a known link is rechecked in the background")
	assert.Len(t, r.rechecks, 1)

	for i := range 60 {
		assert.Equal(t, shard(fmt.Sprint("s", i)), resolve(fmt.Sprint("s", i)))
	}
	assert.Len(t, client.Actions(), 1)
}

func TestLinksAreBoundedAndTheLongestUnusedGo(t *testing.T) {
	l, now := newLinks(), time.Now()
	cronJob := workload.Ref{Kind: "CronJob", Name: "often"}
	job := func(i int) workload.Ref { return workload.Ref{Kind: "Job", Name: fmt.Sprint(i)} }
	for i := range maxLinks + 1 {
		l.set(job(i), cronJob, now.Add(time.Duration(i-maxLinks)*time.Second/2))
	}
	l.set(job(0), cronJob, now)
	l.expire(now)
	assert.LessOrEqual(t, len(l.known), maxLinks)
	assert.Equal(t, cronJob, l.get(job(0)).Parent)
	assert.Equal(t, cronJob, l.get(job(maxLinks)).Parent)
	assert.Zero(t, l.get(job(1)))
}
