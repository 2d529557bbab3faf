// Package dashboard is the dashboard: static pages, and the JSON that they read. It acts with the user's
// own rights, so it answers only its own pages.
package dashboard

import (
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"io/fs"
	"net"
	"net/http"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/snug-dev/snug/aggregator/internal/api/apiclient"
	"github.com/snug-dev/snug/aggregator/internal/core/packing"
	"github.com/snug-dev/snug/aggregator/internal/service/change"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
	"github.com/snug-dev/snug/pkg/annotation"
)

//go:embed web
var web embed.FS

// Trusted Types with no policy make the browser itself refuse to parse a string as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

const maxRequestBytes = 1 << 20

// Options say what the dashboard shows.
type Options struct {
	Config     *rest.Config
	Aggregator *apiclient.Client
	// AggregatorNamespace is empty unless the user has named it.
	AggregatorNamespace string
	// Cluster is the name that the user knows the cluster by.
	Cluster string
	// Namespace is empty for all. OwnNamespace, the kubeconfig's, is then shown to whoever may not list them all.
	Namespace, OwnNamespace string
	// Prices take the place of the cluster's, each unless it is zero.
	Prices  annotation.Prices
	Scoring packing.Scoring
}

// Server is the dashboard's handler.
type Server struct {
	options Options
	token   string
	client  *workloads.Client
	routes  *http.ServeMux
	saves   saves
}

// New returns a dashboard with a new token.
func New(options Options) (*Server, error) {
	client, err := workloads.New(options.Config)
	if err != nil {
		return nil, err
	}
	pages, err := fs.Sub(web, "web")
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, token: rand.Text(), client: client, routes: http.NewServeMux()}
	s.saves = saves{client: change.New(client), byID: map[string]*save{}}
	s.routes.Handle("GET /", http.FileServerFS(pages))
	s.routes.Handle("GET /api/session", s.api(s.session))
	s.routes.Handle("GET /api/workloads", s.api(s.workloads))
	s.routes.Handle("GET /api/workload", s.api(s.workload))
	s.routes.Handle("GET /api/nodes", s.api(s.nodes))
	s.routes.Handle("GET /api/pools", s.api(s.pools))
	s.routes.Handle("GET /api/usage", s.api(withTimeout(s.usage)))
	s.routes.Handle("GET /api/kills", s.api(withTimeout(s.kills)))
	s.routes.Handle("GET /api/history", s.api(withTimeout(s.history)))
	s.routes.Handle("GET /api/node-usage", s.api(withTimeout(s.nodeUsage)))
	s.routes.Handle("GET /api/savings", s.api(s.savings))
	s.routes.Handle("POST /api/money", s.api(s.money))
	s.routes.Handle("POST /api/preview", s.api(s.preview))
	s.routes.Handle("POST /api/apply", s.api(s.commit))
	s.routes.Handle("POST /api/cancel", s.api(s.cancel))
	s.routes.Handle("GET /api/outcome", s.api(s.outcome))
	return s, nil
}

// Close ends the changes that are under way, and says what came of each. It waits for any write that has been sent.
func (s *Server) Close() []string { return s.saves.close() }

// URL is the address to open.
func (s *Server) URL(listening net.Addr) string {
	return "http://" + listening.String() + "/?token=" + s.token
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")

	// Another site can point its own name at this address. Any port will do, for SSH tunnels.
	host, _, _ := net.SplitHostPort(r.Host)
	if !slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, host) {
		http.Error(w, "snug ui answers only at 127.0.0.1 and localhost", http.StatusForbidden)
		return
	}
	if origin := r.Header.Get("Origin"); origin != "" && origin != "http://"+r.Host {
		http.Error(w, "snug ui answers only its own pages", http.StatusForbidden)
		return
	}
	s.routes.ServeHTTP(w, r)
}

// api serves what a function returns as JSON, to a caller that has the token. The token comes in a
// header because a cookie would also go to every other server on this machine.
func (s *Server) api(answer func(*http.Request) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body any
		err := errNoToken
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.token)) == 1 {
			r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
			body, err = answer(r)
		}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			failure := failureOf(err)
			w.WriteHeader(failure.status)
			body = failure
		}
		_ = json.NewEncoder(w).Encode(body) // It fails only if the browser has gone.
	})
}

func (s *Server) session(*http.Request) (any, error) {
	return map[string]any{"cluster": s.options.Cluster, "namespace": s.options.Namespace}, nil
}
