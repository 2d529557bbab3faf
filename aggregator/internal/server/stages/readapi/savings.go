package readapi

import (
	"bufio"
	"encoding/json"
	"net/http"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/core/savings"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/savingsrecord"
	"github.com/snug-dev/snug/pkg/annotation"
)

// savingsTimeout keeps a client that stops reading from holding up the next query.
const savingsTimeout = time.Minute

// WithSavings adds api.SavingsPath to the other routes.
func WithSavings(others http.Handler, a *savingsrecord.Record, prices func() annotation.Prices) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", others)
	mux.HandleFunc("GET "+api.SavingsPath, func(w http.ResponseWriter, r *http.Request) {
		query, err := api.ParseSavingsQuery(r.URL.Query())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(savingsTimeout)) // every real connection has one
		answer := savingsAnswer{to: w}
		sums, err := a.Savings(r.Context(), query, prices(), answer.add)
		switch {
		case err == nil:
			answer.end(sums)
		case answer.out == nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			panic(http.ErrAbortHandler) // so that half an answer is not taken for a whole one
		}
	})
	return mux
}

// savingsAnswer writes api.Savings one change at a time, since a large cluster's would not fit in memory.
type savingsAnswer struct {
	to      http.ResponseWriter
	out     *bufio.Writer
	encoder *json.Encoder
}

func (a *savingsAnswer) begin() {
	a.to.Header().Set("Content-Type", "application/json")
	a.out = bufio.NewWriterSize(a.to, 64<<10)
	a.encoder = json.NewEncoder(a.out)
	_, _ = a.out.WriteString(`{"changes":[`) // the writer keeps its error for the next write
}

func (a *savingsAnswer) add(change *savings.Change) error {
	if a.out == nil {
		a.begin()
	} else {
		_ = a.out.WriteByte(',')
	}
	return a.encoder.Encode(change)
}

func (a *savingsAnswer) end(sums api.SavingsSums) {
	if a.out == nil {
		a.begin()
	}
	rest, _ := json.Marshal(sums) // its numbers are finite
	_, _ = a.out.Write(append([]byte("],"), rest[1:]...))
	_ = a.out.Flush() // the client has gone
}
