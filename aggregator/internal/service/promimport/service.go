package promimport

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/config"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/snug-dev/snug/aggregator/internal/kube"
)

// throughAPIServer reaches NAMESPACE/NAME or NAMESPACE/NAME:PORT by the API server's proxy.
func throughAPIServer(
	ctx context.Context, cluster *rest.Config, service string, settings *config.HTTPClientConfig,
) (*url.URL, http.RoundTripper, error) {
	namespace, name, _ := strings.Cut(service, "/")
	name, wanted, _ := strings.Cut(name, ":")
	if namespace == "" || name == "" {
		return nil, nil, fmt.Errorf("--service %q is not NAMESPACE/NAME or NAMESPACE/NAME:PORT", service)
	}
	if settings.Authorization != nil || settings.BasicAuth != nil || settings.OAuth2 != nil || settings.TLSConfig != (config.TLSConfig{}) {
		return nil, nil, errors.New("the API server passes no login or TLS setting on to a Service: use kubectl port-forward and --url")
	}
	core, err := corev1client.NewForConfig(cluster)
	if err != nil {
		return nil, nil, err
	}
	object, err := core.Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("--service: %w", err)
	}
	port, err := portOf(object, wanted)
	if err != nil {
		return nil, nil, err
	}
	var scheme string
	if port.Port == 443 || strings.HasPrefix(port.Name, "https") {
		scheme = "https"
	}
	transport, err := rest.TransportFor(cluster)
	if settings.HTTPHeaders != nil {
		transport = config.NewHeadersRoundTripper(settings.HTTPHeaders, transport)
	}
	target := utilnet.JoinSchemeNamePort(scheme, name, strconv.Itoa(int(port.Port)))
	return core.RESTClient().Get().Namespace(namespace).Resource("services").Name(target).SubResource("proxy").URL(), transport, err
}

// portOf takes the port that is asked for, else the one that looks like the query API's, else the only one.
func portOf(s *corev1.Service, wanted string) (corev1.ServicePort, error) {
	candidates := []string{"9090", "web", "http-web", "http", "http-metrics", "https"}
	if wanted != "" {
		candidates = []string{wanted}
	} else if len(s.Spec.Ports) == 1 {
		return s.Spec.Ports[0], nil
	}
	var numbers []string
	for _, p := range s.Spec.Ports {
		numbers = append(numbers, strconv.Itoa(int(p.Port)))
	}
	for _, candidate := range candidates {
		for i, p := range s.Spec.Ports {
			if p.Name == candidate || numbers[i] == candidate {
				return p, nil
			}
		}
	}
	return corev1.ServicePort{}, fmt.Errorf("the Service has the ports %s: choose one with --service %s/%s:PORT",
		strings.Join(numbers, ", "), s.Namespace, s.Name)
}

// knownServices are the names that the usual charts and operators give to a query API, with the flags that each needs.
var knownServices = []struct {
	name  *regexp.Regexp
	flags string
}{
	{regexp.MustCompile(`(^|-)(prometheus(-k8s|-server|-operated)?|thanos-quer(y|ier)(-frontend)?)$|(^|-)vmsingle|victoria-metrics-single`), ""},
	{regexp.MustCompile(`(^|-)vmselect`), " --path-prefix /select/0/prometheus"},
	{regexp.MustCompile(`(^|-)mimir-query-frontend$`), " --path-prefix /prometheus --header 'X-Scope-OrgID: TENANT'"},
}

// Suggest returns the flags for each Service that looks like a Prometheus. It finds none where it may not list them.
func Suggest(ctx context.Context, core corev1client.ServicesGetter) (flags []string) {
	_ = kube.Each(ctx, core.Services("").List, "", func(s *corev1.Service) error {
		for _, known := range knownServices {
			if known.name.MatchString(s.Name) {
				flags = append(flags, "--service "+s.Namespace+"/"+s.Name+known.flags)
			}
		}
		return nil
	})
	slices.Sort(flags)
	return flags
}
