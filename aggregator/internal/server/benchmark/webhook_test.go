package benchmark

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

const admissionsPerSecond, admissionTime = 200, time.Minute

// BenchmarkHeadlineWebhook times one replica from the API server's side of its connection. Every pod is changed, and a
// quarter of them grow, which is the longer way.
func BenchmarkHeadlineWebhook(b *testing.B) {
	c, f, ctx := cluster.New(b), newFleet(size(b)), b.Context()
	address, health := cluster.FreeAddress(), cluster.FreeAddress()
	_, err := fleet.Install(ctx, c)
	require.NoError(b, err)
	require.NoError(b, c.Apply(ctx, `
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: snug-webhook-snug},
  webhooks: [{name: pods.snug.dev, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://`+address+`"}}]}`))
	for i := range f.Workloads {
		f.Workloads[i].Annotations = map[string]string{annotation.Key: adviceFor(b, &f.Workloads[i], i%4 == 0)}
	}
	require.NoError(b, errors.Join(f.Create(ctx, c.Client), f.CreateNodes(ctx, c.Client)))
	replica := cluster.Run(b, cluster.Command(b, "snug-aggregator", "webhook", "--kubeconfig", c.Kubeconfig, "--namespace", namespace,
		"--webhook-listen", address, "--listen", health, "--set=mode=auto"))
	require.NoError(b, replica.AwaitHTTP(ctx, "http://"+health+"/readyz"))

	configuration, err := c.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, "snug-webhook-snug", metav1.GetOptions{})
	require.NoError(b, err)
	roots, err := cert.NewPoolFromBytes(configuration.Webhooks[0].ClientConfig.CABundle)
	require.NoError(b, err)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13}, MaxIdleConnsPerHost: 25}}

	took, tick := make([]time.Duration, admissionsPerSecond*int(admissionTime.Seconds())), time.NewTicker(time.Second/admissionsPerSecond)
	var group errgroup.Group
	for i := range took {
		review := reviewOf(b, f.Nodes[rand.N(len(f.Nodes))].Pods[0])
		<-tick.C
		group.Go(func() error {
			began := time.Now()
			response, err := client.Post("https://"+address, "application/json", bytes.NewReader(review)) //nolint:noctx // the benchmark ends with its server
			if err != nil {
				return err
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			if took[i] = time.Since(began); !bytes.Contains(body, []byte(`"patch"`)) {
				return errors.Join(err, fmt.Errorf("a pod was not sized: %s", body))
			}
			return err
		})
	}
	require.NoError(b, group.Wait())
	slices.Sort(took)
	figures{
		"webhook_p50_ms": took[len(took)/2].Seconds() * 1000, "webhook_p99_ms": took[len(took)*99/100].Seconds() * 1000,
		"webhook_rss_mib": (&rig{b: b, process: replica}).peakRSS() / mib,
	}.report(b)
}

func adviceFor(b *testing.B, w *fleet.Workload, grows bool) string {
	var advice annotation.Recommendation
	for _, c := range w.Containers {
		requests := unit.Resources{CPU: c.Requests.CPU/2 + 1, Memory: c.Requests.Memory}
		if grows {
			requests.CPU = c.Requests.CPU + 10
		}
		reason := strings.Repeat("A reason of the usual length. ", 4)
		advice.Containers = append(advice.Containers, annotation.Container{
			Name: c.Name, Role: annotation.RoleApp, Requests: requests, SafeLimits: requests, Reason: annotation.Reason{CPU: reason, Memory: reason},
		})
	}
	text, err := advice.Encode()
	require.NoError(b, err)
	return text
}

func reviewOf(b *testing.B, pod fleet.Pod) []byte {
	review, err := json.Marshal(admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		UID: "1", Operation: admissionv1.Create, Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, Namespace: pod.Workload.Namespace,
		Object: runtime.RawExtension{Object: pod.Object("")},
	}})
	require.NoError(b, err)
	return review
}
