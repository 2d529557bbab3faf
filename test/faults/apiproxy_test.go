package faults

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

type apiState int32

const (
	apiWell apiState = iota
	apiAway
	apiSlow
	apiThrottling
)

// apiProxy stands between one site's aggregators and the shared API server.
type apiProxy struct {
	*httptest.Server
	state atomic.Int32
}

func newAPIProxy(config *rest.Config) (*apiProxy, error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(io.Discard, "", 0)
	if forward.Transport, err = rest.TransportFor(config); err != nil {
		return nil, err
	}
	p := &apiProxy{}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch apiState(p.state.Load()) {
		case apiAway:
			panic(http.ErrAbortHandler)
		case apiThrottling:
			w.Header().Set("Retry-After", "1")
			http.Error(w, "too many requests", http.StatusTooManyRequests)
			return
		case apiSlow:
			lapse(r.Context(), time.Second)
		case apiWell:
		}
		forward.ServeHTTP(w, r)
	}))
	return p, nil
}

// set also cuts the watches, which would otherwise not notice.
func (p *apiProxy) set(state apiState) {
	p.state.Store(int32(state))
	if state != apiWell {
		p.CloseClientConnections()
	}
}
