package policy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADecreaseWindowOpensOnItsDaysAndHoursInItsZone(t *testing.T) {
	// 2026-03-27 is a Friday, and Berlin's clocks go forward on the Sunday after. All times here are in UTC.
	for _, c := range []struct{ window, at, opens string }{
		{"", "03-27 03:00", "03-27 03:00"},
		{"Mon-Fri 09:00-17:00 Europe/Berlin", "03-27 07:59", "03-27 08:00"},
		{"Mon-Fri 09:00-17:00 Europe/Berlin", "03-27 15:59", "03-27 15:59"},
		{"Mon-Fri 09:00-17:00 Europe/Berlin", "03-27 16:00", "03-30 07:00"},
		{"fri 22:00-06:00", "03-28 05:00", "03-28 05:00"},
		{"Fri 22:00-06:00", "03-28 06:00", "04-03 22:00"},
		{"Sat-Mon Pacific/Auckland", "03-27 10:00", "03-27 11:00"},
		{"Tuesday, Thursday", "03-27 10:00", "03-31 00:00"},
		{"18:00-24:00", "03-27 23:59", "03-27 23:59"},
		{"Mon 09:00-10:00; Sat 09:00-10:00 America/New_York", "03-27 10:00", "03-28 13:00"},
	} {
		layer, _, err := Parse(map[string]string{"decrease-window": c.window})
		require.NoError(t, err, c.window)
		at, err := time.Parse("2006-01-02 15:04", "2026-"+c.at)
		require.NoError(t, err)
		window := Resolve("", layer).DecreaseWindow
		assert.Equal(t, c.opens, window.Next(at).UTC().Format("01-02 15:04"), c)
		assert.Equal(t, c.at == c.opens, window.Contains(at), c)
	}
}

func TestAMistakeInAWindowIsNamed(t *testing.T) {
	for window, want := range map[string]string{
		"weekdays":                  `"weekdays" is neither days nor hours`,
		"Mon-Fry 09:00-17:00":       `"Mon-Fry" is neither days nor hours`,
		"Mon 09:00-25:00":           `"09:00-25:00" is no span of hours`,
		"09:00-09:00":               "no span of hours",
		"Mon 09:00-17:00 Mars/Base": `"Mars/Base" is no time zone`,
		"09:00-17:00 Local":         "no time zone",
		"Europe/Berlin":             "neither days nor hours",
	} {
		_, _, err := Parse(map[string]string{"decrease-window": window})
		assert.ErrorContains(t, err, want)
	}
}
