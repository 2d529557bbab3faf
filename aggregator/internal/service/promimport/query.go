package promimport

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

const day = 24 * time.Hour

// A span starts and ends at whole hours.
type span struct{ from, to time.Time }

func (s span) length() time.Duration { return s.to.Sub(s.from) }

// days cuts a span at each midnight of UTC.
func (s span) days() (days []span) {
	for from := s.from; from.Before(s.to); from = days[len(days)-1].to {
		to := from.Truncate(day).Add(day)
		if to.After(s.to) {
			to = s.to
		}
		days = append(days, span{from, to})
	}
	return days
}

// A query is PromQL in which MATCH stands for the matchers of a namespace and some pods.
type query struct {
	text string
	// step is that of a range query, whose first point is one step into the span. Without it, the query is asked
	// once, at the span's end, and SPAN stands for the span's length.
	step time.Duration
	// before and after widen the span.
	before, after time.Duration
}

// A scope is the series of one namespace.
type scope struct {
	client   *Client
	matchers string
	// longest is the longest span that the server has not refused, in hours.
	longest atomic.Int64
}

func newScope(client *Client, matchers []string, namespace string) *scope {
	s := &scope{client: client, matchers: strings.Join(append(slices.Clone(matchers), "namespace="+strconv.Quote(namespace)), ",")}
	s.longest.Store(24)
	return s
}

// read answers a query for some pods, or for all if there are none. Where the server finds it too large, it asks for
// less time, down to an hour, and then for fewer pods. The answer is the same either way, but that a query without a
// step has a point for each piece of the span.
func (s *scope) read(ctx context.Context, q query, within span, pods []string) (model.Matrix, error) {
	hours := int64(within.length() / time.Hour)
	if hours <= s.longest.Load() {
		matrix, err := s.ask(ctx, q, within, pods)
		if !errors.Is(err, errTooLarge) {
			return matrix, err
		}
		if hours == 1 && len(pods) < 2 {
			return nil, fmt.Errorf("%w. It was for one hour, so raise the server's limit, or leave the namespace out with --namespace", err)
		}
		s.longest.Store(max(min(s.longest.Load(), (hours+1)/2), 1))
	}
	spans, lists := [2]span{within, within}, [2][]string{pods[:len(pods)/2], pods[len(pods)/2:]}
	if middle := within.from.Add(time.Duration(hours/2) * time.Hour); hours > 1 {
		spans, lists = [2]span{{within.from, middle}, {middle, within.to}}, [2][]string{pods, pods}
	}
	first, err := s.read(ctx, q, spans[0], lists[0])
	if err != nil {
		return nil, err
	}
	second, err := s.read(ctx, q, spans[1], lists[1])
	return join(first, second), err
}

func (s *scope) ask(ctx context.Context, q query, within span, pods []string) (model.Matrix, error) {
	matchers := s.matchers
	if len(pods) > 0 {
		names := make([]string, len(pods))
		for i, pod := range pods {
			names[i] = regexp.QuoteMeta(pod)
		}
		matchers += ",pod=~" + strconv.Quote(strings.Join(names, "|"))
	}
	within = span{within.from.Add(-q.before), within.to.Add(q.after)}
	text := strings.NewReplacer("MATCH", matchers, "SPAN", fmt.Sprintf("%.0fs", within.length().Seconds())).Replace(q.text)
	if q.step == 0 {
		return s.client.instant(ctx, text, within.to)
	}
	value, warnings, _, err := s.client.api.QueryRange(ctx, text, promv1.Range{Start: within.from.Add(q.step), End: within.to, Step: q.step})
	return matrixOf(value), whole(warnings, err)
}

func (c *Client) instant(ctx context.Context, text string, at time.Time) (model.Matrix, error) {
	value, warnings, _, err := c.api.Query(ctx, text, at)
	return matrixOf(value), whole(warnings, err)
}

// labelValues reads only the index.
func (c *Client) labelValues(ctx context.Context, label, selector string, within span) (values []string, err error) {
	found, warnings, _, err := c.api.LabelValues(ctx, label, []string{selector}, within.from, within.to)
	for _, value := range found {
		values = append(values, string(value))
	}
	slices.Sort(values)
	return values, whole(warnings, err)
}

func matrixOf(value model.Value) model.Matrix {
	matrix, _ := value.(model.Matrix)
	vector, _ := value.(model.Vector)
	for _, sample := range vector {
		matrix = append(matrix, &model.SampleStream{Metric: sample.Metric, Values: []model.SamplePair{{Timestamp: sample.Timestamp, Value: sample.Value}}})
	}
	for _, series := range matrix {
		// No usage is negative, infinite or NaN.
		series.Values = slices.DeleteFunc(series.Values, func(p model.SamplePair) bool { return !(p.Value >= 0 && p.Value < 1<<62) })
	}
	return slices.DeleteFunc(matrix, func(series *model.SampleStream) bool { return len(series.Values) == 0 })
}

// join appends each later series to its earlier part, without the points that both have.
func join(earlier, later model.Matrix) model.Matrix {
	known := make(map[model.Fingerprint]*model.SampleStream, len(earlier))
	for _, series := range earlier {
		known[series.Metric.Fingerprint()] = series
	}
	for _, series := range later {
		start := known[series.Metric.Fingerprint()]
		if start == nil {
			earlier = append(earlier, series)
			continue
		}
		last := start.Values[len(start.Values)-1].Timestamp
		start.Values = append(start.Values, slices.DeleteFunc(series.Values, func(p model.SamplePair) bool { return p.Timestamp <= last })...)
	}
	return earlier
}
