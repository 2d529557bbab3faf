package broker

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
)

// rarely returns a function that logs a few warnings each interval, since
// thousands of agents tend to have the same trouble at once.
func rarely(log *slog.Logger, interval time.Duration) func(message string, args ...any) {
	limit := rate.NewLimiter(rate.Every(interval), 5)
	return func(message string, args ...any) {
		if limit.Allow() {
			log.Warn(message, args...)
		}
	}
}

// serverLog takes the embedded server's log. Its own logger would end the
// process on a fatal error; this one hands the error over.
type serverLog struct {
	log   *slog.Logger
	warn  func(string, ...any)
	fatal context.CancelCauseFunc
}

func (l serverLog) Noticef(format string, args ...any) { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l serverLog) Warnf(format string, args ...any)   { l.warn(fmt.Sprintf(format, args...)) }
func (l serverLog) Errorf(format string, args ...any)  { l.warn(fmt.Sprintf(format, args...)) }
func (l serverLog) Fatalf(format string, args ...any)  { l.fatal(fmt.Errorf(format, args...)) }
func (serverLog) Debugf(string, ...any)                {}
func (serverLog) Tracef(string, ...any)                {}
