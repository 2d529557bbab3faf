package app

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// phase is what the aggregator is doing, as its HTTP servers tell it.
type phase struct {
	// ready says what it waits for, if anything.
	ready func() error
	// alive fails if work has stopped for a reason that only a restart mends. It may be nil.
	alive func() error
	// api is nil until the aggregator is active.
	api http.Handler
}

// httpServers are the two HTTP servers. They answer from the first moment, whatever else cannot be reached.
type httpServers struct {
	phase   atomic.Pointer[phase]
	servers []*http.Server
}

func listen(o *Options, metrics *prometheus.Registry) (*httpServers, error) {
	h := &httpServers{}
	h.wait(errors.New("starting"))

	public := http.NewServeMux()
	public.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	public.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { answer(w, h.phase.Load().ready) })
	public.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answer(w, h.phase.Load().alive) })

	private := http.NewServeMux()
	private.HandleFunc("/debug/pprof/", pprof.Index)
	private.HandleFunc("/debug/pprof/profile", pprof.Profile)
	private.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		now := h.phase.Load()
		if now.api == nil {
			http.Error(w, cmp.Or(now.ready(), errStandby).Error(), http.StatusServiceUnavailable)
			return
		}
		now.api.ServeHTTP(w, r)
	})

	if err := errors.Join(h.serve("--listen", o.listen, public), h.serve("--api-listen", o.apiListen, private)); err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

var errStandby = errors.New("this aggregator is a standby")

func answer(w http.ResponseWriter, check func() error) {
	if check != nil {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	fmt.Fprintln(w, "ok")
}

func (h *httpServers) serve(flag, address string, handler http.Handler) error {
	if address == "" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	h.servers = append(h.servers, server)
	go func() { _ = server.Serve(listener) }() // it ends only by close
	return nil
}

// wait says why the aggregator is not ready.
func (h *httpServers) wait(reason error) {
	h.phase.Store(&phase{ready: func() error { return reason }})
}

func (h *httpServers) close() {
	for _, server := range h.servers {
		_ = server.Close() // the process is about to end
	}
}
