package backtest

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Find returns the trace files that path names: itself, or the *.csv and *.csv.gz in it, by name.
// Where output, the file that advice will be written to, is among them, it must be an earlier run's, and is left out.
func Find(path, output string) ([]string, error) {
	files, err := list(path)
	if err != nil {
		return nil, err
	}
	if target, err := os.Stat(output); err == nil {
		for i, file := range files {
			if info, err := os.Stat(file); err != nil || !os.SameFile(info, target) {
				continue
			}
			if text, _ := os.ReadFile(file); file == path || !bytes.HasPrefix(text, []byte(strings.Join(adviceHeader, ","))) {
				return nil, fmt.Errorf("the advice would overwrite the trace %s", file)
			}
			return slices.Delete(files, i, i+1), nil
		}
	}
	return files, nil
}

func list(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	named := map[string]string{}
	for _, entry := range entries {
		file := entry.Name()
		name, isTrace := seriesName(file)
		if !isTrace || entry.IsDir() || strings.HasPrefix(file, ".") {
			continue
		}
		if other, ok := named[name]; ok {
			return nil, fmt.Errorf("%s: %s and %s are both the series %q; remove one", path, other, file, name)
		}
		named[name] = file
		files = append(files, filepath.Join(path, file))
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no *.csv or *.csv.gz files", path)
	}
	return files, nil
}

func seriesName(file string) (name string, isTrace bool) {
	for _, suffix := range []string{".csv.gz", ".csv"} {
		if cut := len(file) - len(suffix); cut > 0 && strings.EqualFold(file[cut:], suffix) {
			return file[:cut], true
		}
	}
	return file, false
}

// ReadFile reads one trace from a CSV file, gzipped or not. The trace is named after the file.
func ReadFile(path string) (Trace, error) {
	file, err := os.Open(path)
	if err != nil {
		return Trace{}, err
	}
	defer file.Close()

	buffered := bufio.NewReader(file)
	var text io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if text, err = gzip.NewReader(buffered); err != nil {
			return Trace{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	samples, err := readCSV(path, text)
	name, _ := seriesName(filepath.Base(path))
	return Trace{Name: name, Samples: samples}, err
}
