package backtest

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	head  = "timestamp,cpu_cores,memory_bytes\n"
	plain = head + "1700000000,0.25,1048576\n1700000300,1.5,2000000\n"
)

var plainSamples = []Sample{{time.Unix(1700000000, 0).UTC(), 0.25, 1048576}, {time.Unix(1700000300, 0).UTC(), 1.5, 2e6}}

func TestEverySpellingOfATraceReadsTheSame(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"plain":           plain,
		"CRLF and a BOM":  "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":          utf16,
		"semicolons":      strings.ReplaceAll(plain, ",", ";"),
		"tabs":            strings.ReplaceAll(plain, ",", "\t"),
		"blank rows":      "\n" + strings.ReplaceAll(plain, "\n", "\n\n , ,\n"),
		"a title":         "Usage of \"web\", March\n" + plain,
		"joined exports":  plain + plain,
		"columns by name": "pod, Memory Bytes ,\"TIME\",CPU_Cores,\nweb,1048576,1700000000,.25,\nweb, \"2e6\",1700000300,1.5,",
		"unsorted":        head + "1700000300,1.5,2000000\n1700000000,0.25,1048576\n",
		"RFC 3339":        head + "2023-11-14T22:13:20Z,0.25,1048576\n2023-11-15 00:18:20.000+02:00,1.5,2000000\n",
		"finer units":     head + "1700000000000,0.25,1048576\n1700000300000000000,1.5,2000000\n",
	} {
		samples, err := readCSV("web.csv", strings.NewReader(text))
		require.NoError(t, err, name)
		assert.Equal(t, plainSamples, samples, name)
	}
}

func TestAnythingDoubtfulNamesFileLineAndCause(t *testing.T) {
	for _, c := range [][2]string{
		{"", "web.csv:1: no header"},
		{"1700000000,1,1048576\n", "web.csv:1: no header"},
		{"\ntimestamp,cpu,memory_bytes\n", "web.csv:2: no column cpu_cores"},
		{"time,timestamp,cpu_cores,memory_bytes\n", "web.csv:1: columns 1 (time) and 2 (timestamp) are both"},
		{head, "web.csv:1: no samples"},
		{strings.ReplaceAll(plain, "\n", "\r"), "web.csv:1: the line does not end"},
		{plain + "\n1700000000,0.3,1048576\n", "web.csv:5: line 2 has other values for the same time"},
		{plain + "1700000600,0,25,1048576\n", "web.csv:4: 4 fields under a header of 3"},
		{plain + "1700000600,,1048576\n", "web.csv:4: cpu_cores is empty"},
		{plain + "1700000600,1\n", "web.csv:4: memory_bytes is empty"},
		{plain + "1700000600,\"1,1048576\n", "web.csv:4: extraneous or missing \""},
		{head + "2023-11-14 22:13:20,1,1048576\n", "web.csv:2: timestamp \"2023-11-14 22:13:20\" has no time zone"},
		{head + "01/02/2024,1,1048576\n", "neither Unix time nor RFC 3339"},
		{head + "45244.92,1,1048576\n", "is no Unix time"},
		{head + "1.7E+09,1,1048576\n", "has lost digits"},
		{head + "1700000000,NaN,1048576\n", `cpu_cores is "NaN"`},
		{head + "1700000000,-1,1048576\n", `cpu_cores is "-1"`},
		{head + "1700000000,250m,1048576\n", `cpu_cores is "250m"`},
		{head + "1700000000,1,512\n", `memory_bytes is "512"`},
		{head + "1700000000,1,1e30\n", `memory_bytes is "1e30"`},
	} {
		_, err := readCSV("web.csv", strings.NewReader(c[0]))
		assert.ErrorContains(t, err, c[1])
	}
}

func write(t *testing.T, dir, name string, data []byte) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestAFolderHoldsPlainAndGzippedTraces(t *testing.T) {
	var zipped bytes.Buffer
	z := gzip.NewWriter(&zipped)
	_, err := z.Write([]byte(plain))
	require.NoError(t, err)
	require.NoError(t, z.Close())

	dir := t.TempDir()
	_, err = Find(dir, "")
	require.ErrorContains(t, err, "has no *.csv")
	a, b := write(t, dir, "a.v2.CSV", []byte(plain)), write(t, dir, "b.csv.gz", zipped.Bytes())
	write(t, dir, "README.md", nil)
	earlier := write(t, dir, "advice.csv", []byte(strings.Join(adviceHeader, ",")))

	files, err := Find(dir, earlier)
	require.NoError(t, err)
	require.Equal(t, []string{a, b}, files)
	for i, name := range []string{"a.v2", "b"} {
		trace, err := ReadFile(files[i])
		require.NoError(t, err)
		assert.Equal(t, Trace{name, plainSamples}, trace)
	}

	_, err = Find(dir, a)
	require.ErrorContains(t, err, "would overwrite the trace")
	_, err = ReadFile(write(t, dir, "a.v2.csv.gz", zipped.Bytes()[:zipped.Len()-4]))
	require.ErrorContains(t, err, "unexpected EOF")
	_, err = Find(dir, "")
	require.ErrorContains(t, err, `both the series "a.v2"`)
}

func TestAZoneIsReadAsToolsWriteIt(t *testing.T) {
	for _, text := range []string{"T12:00:00+0000", "T14:00:00+0200", " 14:00:00+02", " 07:00:00 -0500", " 12:00:00 UTC", " 12:00:00 +0000 UTC", " 12:00:00.000 Z"} {
		read, err := parseTime("2025-01-31" + text)
		require.NoError(t, err)
		assert.Equal(t, time.Date(2025, 1, 31, 12, 0, 0, 0, time.UTC), read, text)
	}
}

func FuzzReadCSV(f *testing.F) {
	f.Add(plain)
	f.Add("x\nTime;cpu_cores;memory_bytes\n2023-11-14T22:13:20Z;0;0")
	f.Fuzz(func(t *testing.T, text string) {
		samples, err := readCSV("web.csv", strings.NewReader(text))
		if err != nil {
			require.Regexp(t, `^web\.csv:\d+: `, err.Error())
			return
		}
		require.NotEmpty(t, samples)
		require.True(t, slices.IsSortedFunc(samples, func(a, b Sample) int { return a.Time.Compare(b.Time) }))
	})
}
