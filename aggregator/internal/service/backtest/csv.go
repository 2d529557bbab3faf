package backtest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// mostBytes bounds one file's text, and so the memory that it takes: about 20 years of minutes.
	mostBytes = 512 << 20
	// longestLine is far more than any row of numbers needs.
	longestLine = 64 << 10
)

// The columns that a trace needs. The first name of each is the usual one.
var columnNames = [3][]string{{"timestamp", "time"}, {"cpu_cores"}, {"memory_bytes"}}

// columns are the places of time, CPU and memory in a row.
type columns [3]int

type row struct {
	Sample
	line int
}

// readCSV returns the samples in text, in the order of time. Errors name the file and the line.
func readCSV(file string, text io.Reader) ([]Sample, error) {
	limited := &io.LimitedReader{R: text, N: mostBytes}
	buffered := bufio.NewReaderSize(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)), longestLine)
	at := func(line int, err error) error { return fmt.Errorf("%s:%d: %w", file, line, err) }

	h, err := readHeader(buffered)
	if err != nil {
		return nil, at(h.line, err)
	}
	reader := csv.NewReader(buffered)
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = h.separator, -1, true
	reader.TrimLeadingSpace = h.separator != '\t'

	var rows []row
	for line := h.line; ; {
		fields, err := reader.Read()
		var malformed *csv.ParseError
		switch {
		case limited.N == 0:
			return nil, fmt.Errorf("%s: is over %d MiB of text; split it, or thin it out", file, mostBytes>>20)
		case errors.Is(err, io.EOF) && len(rows) == 0:
			return nil, at(h.line, errors.New("no samples follow the header"))
		case errors.Is(err, io.EOF):
			return inOrder(rows, at)
		case errors.As(err, &malformed):
			return nil, at(h.line+malformed.StartLine, malformed.Err)
		case err != nil:
			return nil, at(line+1, err)
		}
		line, _ = reader.FieldPos(0)
		line += h.line
		if fields = trimFields(fields); len(fields) == 0 {
			continue
		}
		sample, err := h.read(fields)
		if err == nil {
			rows = append(rows, row{sample, line})
		} else if again, _ := findColumns(fields); again != h.columns { // joined exports repeat their header
			return nil, at(line, err)
		}
	}
}

type header struct {
	columns
	separator   rune
	width, line int
}

// readHeader reads up to the line that names the columns. A title and blank lines may come before it.
func readHeader(text *bufio.Reader) (h header, err error) {
	fault, faultLine := errors.New("no header; want the columns timestamp, cpu_cores and memory_bytes"), 1
	for mostFound := 0; h.line < 20; {
		line, err := text.ReadSlice('\n')
		h.line++
		if errors.Is(err, bufio.ErrBufferFull) || bytes.Contains(bytes.TrimRight(line, "\r\n"), []byte("\r")) {
			return h, errors.New("the line does not end; want CSV text with LF or CRLF line ends")
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return h, err
		}
		for _, h.separator = range ",;\t|" {
			reader := csv.NewReader(bytes.NewReader(line))
			reader.Comma, reader.TrimLeadingSpace = h.separator, h.separator != '\t'
			fields, _ := reader.Read() // a title need not be CSV
			fields = trimFields(fields)
			var missing error
			if h.columns, missing = findColumns(fields); missing == nil {
				h.width = len(fields)
				return h, nil
			}
			if found := h.found(); found > mostFound {
				mostFound, fault, faultLine = found, missing, h.line
			}
		}
		if err != nil {
			break
		}
	}
	h.line = faultLine
	return h, fault
}

// trimFields drops the spaces around each field, and the empty fields at the end.
func trimFields(fields []string) []string {
	end := 0
	for i := range fields {
		if fields[i] = strings.TrimSpace(fields[i]); fields[i] != "" {
			end = i + 1
		}
	}
	return fields[:end]
}

var nameSeparators = strings.NewReplacer(" ", "_", "-", "_", "\ufeff", "")

func findColumns(fields []string) (c columns, err error) {
	c = columns{-1, -1, -1}
	for i, field := range fields {
		name := nameSeparators.Replace(strings.ToLower(field))
		for column, names := range columnNames {
			if !slices.Contains(names, name) {
				continue
			}
			if c[column] >= 0 {
				return c, fmt.Errorf("columns %d (%s) and %d (%s) are both the %s; remove one", c[column]+1, fields[c[column]], i+1, field, names[0])
			}
			c[column] = i
		}
	}
	if column := slices.Index(c[:], -1); column >= 0 {
		return c, fmt.Errorf("no column %s among %.200q; want timestamp, cpu_cores and memory_bytes", columnNames[column][0], strings.Join(fields, ", "))
	}
	return c, nil
}

func (c columns) found() (n int) {
	for _, place := range c {
		n += min(place+1, 1)
	}
	return n
}

func (h header) read(fields []string) (s Sample, err error) {
	if len(fields) > h.width {
		return s, fmt.Errorf("%d fields under a header of %d; write numbers with a decimal point and no commas", len(fields), h.width)
	}
	var text [3]string
	for column, place := range h.columns {
		if place >= len(fields) || fields[place] == "" {
			return s, fmt.Errorf("%s is empty; remove the row to leave a gap", columnNames[column][0])
		}
		text[column] = fields[place]
	}
	if s.Time, err = parseTime(text[0]); err != nil {
		return s, err
	}
	if s.Cores, err = parseCores(text[1]); err != nil {
		return s, err
	}
	s.Bytes, err = parseBytes(text[2])
	return s, err
}

// inOrder sorts rows and drops exact repeats. Two values for one time are two series, or a mistake.
func inOrder(rows []row, at func(int, error) error) ([]Sample, error) {
	slices.SortFunc(rows, func(a, b row) int { return cmp.Or(a.Time.Compare(b.Time), a.line-b.line) })
	samples := make([]Sample, 0, len(rows))
	for i, r := range rows {
		if i == 0 || !r.Time.Equal(rows[i-1].Time) {
			samples = append(samples, r.Sample)
		} else if r.Sample != rows[i-1].Sample {
			return nil, at(r.line, fmt.Errorf("line %d has other values for the same time, %s; give each container a file of its own",
				rows[i-1].line, r.Time.Format(time.RFC3339)))
		}
	}
	return samples, nil
}
