package promimport

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	promapi "github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
)

const (
	// queryTimeout is a little over Prometheus's own default.
	queryTimeout = 130 * time.Second
	// A server that is busy is asked again after pauses that double, which add up to about three minutes.
	firstPause, longestPause = 250 * time.Millisecond, time.Minute
	attempts                 = 11
)

var (
	errTooLarge = errors.New("the query is too large for the server")
	// tooLarge is how Prometheus, Thanos, Mimir and VictoriaMetrics each say so.
	tooLarge = regexp.MustCompile(`(?i)too many samples|exceed|limit.*violated|cannot select more than|err-mimir-max|timed out|too large`)
)

// Client queries one Prometheus, a few times at once at most.
type Client struct {
	// Name says where it is, for people.
	Name string

	api   promv1.API
	slots chan struct{}
}

func newClient(name string, address *url.URL, transport http.RoundTripper, parallel int) (*Client, error) {
	// A redirect leads to a login page as a rule, and would take the credentials along.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	plain, err := promapi.NewClient(promapi.Config{Address: address.String(), Client: &http.Client{Transport: transport, CheckRedirect: stay}})
	c := &Client{Name: name, slots: make(chan struct{}, parallel)}
	c.api = promv1.NewAPI(retryingClient{plain, c.slots})
	return c, err
}

// retryingClient asks a busy server again, no sooner than its Retry-After,
// and turns every other failure into an error that says what to do.
type retryingClient struct {
	promapi.Client
	slots chan struct{}
}

func (c retryingClient) Do(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	// The slot is kept during a pause, so that the load on a busy server falls.
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	for attempt, pause := 1, firstPause; ; attempt, pause = attempt+1, min(2*pause, longestPause) {
		response, body, err := c.once(ctx, request)
		if err != nil {
			return nil, nil, err
		}
		busy, err := judge(response, body)
		if !busy || attempt == attempts {
			return response, body, err
		}
		asked, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		select {
		case <-time.After(max(pause, time.Duration(min(asked, 300))*time.Second)):
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

func (c retryingClient) once(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	limited, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if request = request.Clone(limited); request.GetBody != nil {
		request.Body, _ = request.GetBody() // it is in memory
	}
	response, body, err := c.Client.Do(limited, request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // without the URL, whose query may carry a token
	}
	if err != nil && ctx.Err() == nil && limited.Err() != nil {
		err = fmt.Errorf("%w: it took over %s", errTooLarge, queryTimeout)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		err = fmt.Errorf("%w: name its CA with --ca-file", err)
	}
	return response, body, err
}

// judge repeats only what the query API or the API server says. Any other page may echo the request's credentials.
func judge(response *http.Response, body []byte) (busy bool, err error) {
	status := response.StatusCode
	if status == http.StatusOK {
		head := bytes.TrimSpace(body[:min(len(body), 100)])
		switch {
		case !bytes.HasPrefix(head, []byte("{")):
			return false, errors.New("it answered with a page, and not as the query API does: check --url and --path-prefix")
		case bytes.Contains(head, []byte(`"isPartial":true`)): // VictoriaMetrics
			return false, partial("some storage nodes did not answer")
		}
		return false, nil
	}

	var said struct{ ErrorType, Error, Kind, Message string }
	_ = json.Unmarshal(body, &said) // it need not be JSON
	answer := fmt.Sprintf("it answered %d %s", status, http.StatusText(status))
	if said.Kind == "Status" {
		answer = fmt.Sprintf("the API server answered %d: %.300s", status, said.Message)
	} else if said.ErrorType != "" && status != http.StatusUnauthorized && status != http.StatusForbidden {
		answer += fmt.Sprintf(": %.300s", said.Error)
	}
	switch {
	case status == http.StatusTooManyRequests:
		return true, fmt.Errorf("%s, again and again: try later, or with --parallel 1", answer)
	case said.Kind == "Status":
		return false, errors.New(answer)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return false, fmt.Errorf("%s: log in with --bearer-token-file, --basic-auth-user or --http-config-file. "+
			"Mimir also wants --header 'X-Scope-OrgID: TENANT'", answer)
	case status == http.StatusNotFound || status/100 == 3:
		return false, fmt.Errorf("%s: check --url and --path-prefix, which is /prometheus for Mimir "+
			"and /select/0/prometheus for a VictoriaMetrics cluster", answer)
	case status == http.StatusRequestEntityTooLarge || status == http.StatusRequestURITooLong || status == http.StatusGatewayTimeout,
		tooLarge.Match(body):
		return false, fmt.Errorf("%w: %s", errTooLarge, answer)
	case status == http.StatusServiceUnavailable || status == http.StatusBadGateway:
		return true, fmt.Errorf("%s, again and again: try later, or with --parallel 1", answer)
	}
	return false, errors.New(answer)
}

func partial(cause string) error {
	return fmt.Errorf("its response is partial (%.300s): try again once all of its stores answer, "+
		"or shorten --since to what the others hold", cause)
}

// whole turns warnings into an error: beside status 200, they are how Thanos and remote read say that data is missing.
func whole(warnings promv1.Warnings, err error) error {
	for _, warning := range warnings {
		if err == nil && !strings.HasPrefix(warning, "PromQL ") { // those are remarks on the query
			err = partial(warning)
		}
	}
	return err
}
