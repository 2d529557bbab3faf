package checkout

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
)

// Changes are the new contents of files, as Read would return them.
type Changes map[string][]byte

// Diff returns the changes as a unified diff.
func (c *Checkout) Diff(changes Changes) string {
	var diff strings.Builder
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		old, from, mark := c.file(name), "a/"+name, ""
		if old.err != nil {
			from = "/dev/null"
		} else if bytes.HasPrefix(old.raw, []byte("\uFEFF")) {
			mark = "\uFEFF"
		}
		_ = difflib.WriteUnifiedDiff(&diff, difflib.UnifiedDiff{ // a Builder cannot fail
			A: diffLines(mark + string(old.text)), B: diffLines(mark + string(changes[name])), FromFile: from, ToFile: "b/" + name, Context: 3,
		})
	}
	return diff.String()
}

func diffLines(text string) []string {
	if text != "" && !strings.HasSuffix(text, "\n") {
		lines := diffLines(text + "\n")
		lines[len(lines)-1] += "\\ No newline at end of file\n"
		return lines
	}
	return slices.Collect(strings.Lines(text))
}

// Write replaces each file by a rename, so that it is whole at every moment. It writes none if any has changed since it was read.
func (c *Checkout) Write(changes Changes) error {
	root, err := os.OpenRoot(c.dir)
	if err != nil {
		return err
	}
	defer root.Close()

	// New files go first, since the others may name them.
	var created, replaced []string
	drafts := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		drafts[name] = filepath.Join(filepath.Dir(name), ".snug-"+rand.Text())
		defer root.Remove(drafts[name]) //nolint:errcheck // it is gone unless something failed
		if err := c.draft(root, name, drafts[name], changes[name]); err != nil {
			return fmt.Errorf("write %s: %w", name, err)
		}
		if c.file(name).err != nil {
			created = append(created, name)
		} else {
			replaced = append(replaced, name)
		}
	}
	for _, name := range slices.Concat(created, replaced) {
		if !c.isAsRead(root, name) {
			return fmt.Errorf("%s has changed since snug read it, so nothing was written: run snug again", name)
		}
	}
	for _, name := range slices.Concat(created, replaced) {
		if err := root.Rename(drafts[name], name); err != nil {
			return fmt.Errorf("write %s: %w", name, err)
		}
	}
	return nil
}

func (c *Checkout) isAsRead(root *os.Root, name string) bool {
	info, err := root.Lstat(name)
	if c.file(name).err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	raw, err := root.ReadFile(name)
	return err == nil && bytes.Equal(raw, c.file(name).raw)
}

func (c *Checkout) draft(root *os.Root, name, draft string, text []byte) error {
	raw, err := c.file(name).encoding.NewEncoder().Bytes(text)
	if err != nil {
		return err
	}
	out, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer out.Close()
	if info, err := root.Stat(name); err == nil {
		if err := out.Chmod(info.Mode()); err != nil {
			return err
		}
	}
	if _, err := out.Write(raw); err != nil {
		return err
	}
	return out.Sync()
}
