package policy

import (
	"time"
)

// ParseSpan reads how far to look back, such as 90m or 7d.
func ParseSpan(text string) (time.Duration, error) {
	span, err := duration(time.Second, longestHistory)(text)
	return time.Duration(span), err
}
