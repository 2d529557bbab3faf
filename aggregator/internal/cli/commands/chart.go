package commands

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/api"
)

const (
	chartWidth  = 72
	chartHeight = 4
	// A bin is taken to be between these factors wide.
	narrowestBin, widestBin = 1.04, 1.25
)

var eighths = []rune(" ▁▂▃▄▅▆▇█")

// mark is a named amount below a chart's axis.
type mark struct {
	value float64
	label string
}

// logAxis maps amounts to columns. Usage and limits are often a hundredfold apart, which a linear axis would flatten.
type logAxis struct{ low, high float64 }

func newLogAxis(bins []api.Bin, marks []mark, least float64) logAxis {
	low, high := max(bins[0].Value, least), max(bins[len(bins)-1].Value, least)
	for _, m := range marks {
		low, high = min(low, m.value), max(high, m.value)
	}
	// Idle seconds pile up at the left edge rather than stretch the axis.
	low = max(low, high/1000)
	pad := max(1.2, math.Sqrt(4*low/high))
	return logAxis{low / pad, high * pad}
}

// position is in columns from the left edge.
func (a logAxis) position(value float64) float64 {
	return chartWidth * math.Log(max(value, a.low)/a.low) / math.Log(a.high/a.low)
}

func (a logAxis) column(value float64) int { return min(int(a.position(value)), chartWidth-1) }

// bars draws a distribution. Any share above zero shows, since the rare peaks are the point.
func (a logAxis) bars(bins []api.Bin, height int) []string {
	columns := make([]float64, chartWidth)
	for i, bin := range bins {
		// Each bin reaches halfway to its neighbours, and gives each column the part that lies over it.
		left := a.position(bin.Value / math.Sqrt(gapAfter(bins, i-1)))
		right := max(a.position(bin.Value*math.Sqrt(gapAfter(bins, i))), left+0.01)
		for column := int(left); float64(column) < right && column < chartWidth; column++ {
			columns[column] += bin.Share * (min(right, float64(column+1)) - max(left, float64(column))) / (right - left)
		}
	}
	return drawBars(columns, height)
}

// gapAfter is the factor from bin i to the next, unless empty bins lie between them.
func gapAfter(bins []api.Bin, i int) float64 {
	if i < 0 || i+1 == len(bins) || bins[i+1].Value > bins[i].Value*widestBin {
		return narrowestBin
	}
	return bins[i+1].Value / bins[i].Value
}

func drawBars(columns []float64, height int) []string {
	tallest := slices.Max(columns)
	rows := make([]string, height)
	for row := range rows {
		line := make([]rune, len(columns))
		for i, value := range columns {
			level := 0
			if value > 0 {
				level = int(math.Ceil(value / tallest * float64(8*height)))
			}
			line[i] = eighths[min(max(level-8*(height-1-row), 0), 8)]
		}
		rows[row] = strings.TrimRight(string(line), " ")
	}
	return rows
}

// ruler draws the axis, and hangs each mark's label from it on the first line where it has room.
func (a logAxis) ruler(marks []mark) []string {
	marks = slices.SortedStableFunc(slices.Values(marks), func(x, y mark) int { return cmp.Compare(y.value, x.value) })
	lines := [][]rune{[]rune(strings.Repeat("─", chartWidth))}
	// From the right, so that no label covers a line that is still to be hung.
	for i := 0; i < len(marks); {
		column, labels := a.column(marks[i].value), []string{}
		for ; i < len(marks) && a.column(marks[i].value) == column; i++ {
			labels = append(labels, marks[i].label)
		}
		label := []rune("└ " + strings.Join(labels, ", ") + " ")
		lines[0][column] = '┬'
		for row := 1; ; row++ {
			if row == len(lines) {
				lines = append(lines, nil)
			}
			for len(lines[row]) < column+len(label) {
				lines[row] = append(lines[row], ' ')
			}
			if room := lines[row][column : column+len(label)]; strings.TrimSpace(string(room)) == "" {
				copy(room, label)
				break
			}
			lines[row][column] = '│'
		}
	}
	rows := make([]string, len(lines))
	for i, line := range lines {
		rows[i] = strings.TrimRight(string(line), " ")
	}
	return rows
}

// spanOf reaches to now, so that samples which have ended show as a gap.
func spanOf(hours []api.Hour, now time.Time) time.Duration {
	return max(now.Sub(hours[0].Start), hours[len(hours)-1].Start.Add(time.Hour).Sub(hours[0].Start))
}

// timeline draws the highest hour in each column, and below it an x for each kill.
func timeline(hours []api.Hour, now time.Time, value func(api.Hour) int64, kills []api.Kill) (outline, crosses string) {
	start, span := hours[0].Start, spanOf(hours, now)
	column := func(t time.Time) int {
		return min(int(float64(t.Sub(start))/float64(span)*chartWidth), chartWidth-1)
	}
	columns := make([]float64, chartWidth)
	for _, hour := range hours {
		for i := column(hour.Start); i <= column(hour.Start.Add(time.Hour-time.Second)); i++ {
			columns[i] = max(columns[i], float64(value(hour)))
		}
	}
	marks := []rune(strings.Repeat(" ", chartWidth))
	for _, kill := range kills {
		if !kill.Time.Before(start) {
			marks[column(kill.Time)] = 'x'
		}
	}
	return drawBars(columns, 1)[0], strings.TrimRight(string(marks), " ")
}

func quantileOf(bins []api.Bin, q float64) float64 {
	for _, bin := range bins {
		if q -= bin.Share; q <= 0 {
			return bin.Value
		}
	}
	return bins[len(bins)-1].Value
}
