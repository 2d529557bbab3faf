package annotation_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// Scripts read these names.
const version1 = `{"version":1,"provisional":true,"settlesAt":"2026-03-03T09:00:00Z","containers":[{"name":"app","role":"app",` +
	`"injected":true,"provisional":true,"requests":{"cpu":"500m","memory":"356Mi"},"limits":{"memory":"712Mi"},` +
	`"safeLimits":{"cpu":"1"},"reason":{"cpu":"a","memory":"b"},"capped":true,"suspectedLeak":true,` +
	`"lastOOM":{"time":"2026-03-02T09:00:00Z","cause":"limit","limit":"256Mi","floor":"356Mi"}}]}`

const crane = "containers:\n- containerName: nginx\n  target:\n    cpu: 125m\n    memory: 125Mi\n"

func ExampleParse() {
	annotations := map[string]string{annotation.Key: version1} // a workload's
	advice, err := annotation.Parse(annotations[annotation.Key])
	if err != nil {
		panic(err)
	}
	for _, c := range advice.Containers {
		fmt.Println(c.Name, c.Requests.CPU, c.Requests.Memory)
	}
	// Output: app 500m 356Mi
}

func TestVersion1IsWrittenAsItIsRead(t *testing.T) {
	advice, err := annotation.Parse(version1)
	require.NoError(t, err)
	written, err := advice.Encode()
	require.NoError(t, err)
	assert.JSONEq(t, version1, written)
	assert.Nil(t, advice.Container("other"))
}

func TestParseNamesWhatIsWrong(t *testing.T) {
	for value, cause := range map[string]string{
		``: "unexpected end", `{}`: "version 0", `{"version":2,"containers":7}`: "version 2",
		`{"version":1,"containers":[{"requests":{"cpu":"-1"}}]}`: `"-1"`,
	} {
		_, err := annotation.Parse(value)
		assert.ErrorContains(t, err, cause)
	}
}

func TestCranesFormat(t *testing.T) {
	want := annotation.Crane{Containers: []annotation.CraneContainer{{Name: "nginx", Target: unit.Resources{CPU: 125, Memory: 125 * unit.Mi}}}}
	written, err := want.Encode()
	require.NoError(t, err)
	assert.Equal(t, crane, written)

	for _, value := range []string{
		crane,
		"# from Crane\r\ncontainers:\r\n- containerName: nginx # web\r\n  target: {cpu: 0.125, memory: \"131072000\"}\r\n",
		"\ufeff" + `{"containers": [{"containerName": "nginx", "target": {"cpu": "125m", "memory": 131072000}, "other": 1}]}`,
	} {
		read, err := annotation.ParseCrane(value)
		require.NoError(t, err, value)
		assert.Equal(t, want, read)
	}
	for value, cause := range map[string]string{
		"": "no containers", "containers: [{target: {cpu: 1}}]": "containerName", "containers: 3": "line 1",
		"containers: [{containerName: a, target: {memory: 1GB}}]": `container "a": "1GB"`,
	} {
		_, err := annotation.ParseCrane(value)
		assert.ErrorContains(t, err, cause)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{version1, crane, "", "containers: [{containerName: '1', target: {cpu: 1e99}}]", "a: &a [*a]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if advice, err := annotation.Parse(value); err == nil {
			written, err := advice.Encode()
			require.NoError(t, err)
			_, err = annotation.Parse(written)
			require.NoError(t, err)
		}
		if advice, err := annotation.ParseCrane(value); err == nil {
			for _, c := range advice.Containers {
				assert.NotEmpty(t, c.Name)
				assert.GreaterOrEqual(t, min(int64(c.Target.CPU), int64(c.Target.Memory)), int64(0))
			}
		}
	})
}

// A change of one byte would have every workload written again after an upgrade.
func TestCraneIsEncodedAsKubernetesWouldEncodeIt(t *testing.T) {
	for _, name := range []string{"app", "yes", "n", "on", "null", "true", "123", "1e3", "0x1f", "010", "2026-01-02"} {
		crane := annotation.Crane{Containers: []annotation.CraneContainer{
			{Name: name, Target: unit.Resources{CPU: 2000, Memory: 300 * unit.Mi}},
			{Name: "b", Target: unit.Resources{CPU: 5}}, {Name: "c", Target: unit.Resources{Memory: 1000}}, {Name: "d"},
		}}
		want, err := yaml.Marshal(crane)
		require.NoError(t, err)
		got, err := crane.Encode()
		require.NoError(t, err)
		assert.Equal(t, string(want), got)
	}
}
