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
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/pmezard/go-difflib/difflib"
	"golang.org/x/sys/unix"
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

var isDraft = regexp.MustCompile(`^\.snug-[A-Z2-7]{26}$`).MatchString

// Permits says why this user cannot replace or make a file and keep its owner, or returns nil. A read-only file stays so for root too.
func (c *Checkout) Permits(name string) error {
	at := Position{File: name}
	if unix.Access(c.Abs(filepath.Dir(name)), unix.W_OK) != nil {
		return at.Refusef(Protected, "its folder is read-only")
	}
	info, err := os.Stat(c.Abs(name))
	if err != nil {
		return nil
	}
	user, group := owner(info)
	groups, _ := os.Getgroups()
	folder, err := os.Stat(c.Abs(filepath.Dir(name)))
	if err != nil {
		return err
	}
	_, inherited := owner(folder)
	switch me := os.Geteuid(); {
	case info.Mode()&0o200 == 0:
		return at.Refusef(Protected, "the file is read-only")
	case me != 0 && (user != me || !slices.Contains(append(groups, os.Getegid(), inherited), group)):
		return at.Refusef(Protected, "the file is another user's or group's")
	}
	return nil
}

func owner(info fs.FileInfo) (user, group int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

// Write replaces each file by a rename, so that it is whole at every moment. It writes none if any has changed since it was read.
func (c *Checkout) Write(changes Changes) error {
	root, err := os.OpenRoot(c.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	// Runs take turns, so the drafts that are there now are a killed one's. Not every file system has locks.
	if held, err := lock(c.dir, unix.LOCK_EX); err == nil {
		defer held.Close()
	}
	for draft := range c.drafts.Range {
		_ = root.Remove(draft.(string))
	}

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
		if err := errors.Join(chown(out, info), out.Chmod(info.Mode())); err != nil {
			return err
		}
	} else if folder, err := root.Stat(filepath.Dir(name)); err == nil && os.Geteuid() == 0 {
		_ = chown(out, folder) // where root may not, the file is still right
	}
	if _, err := out.Write(raw); err != nil {
		return err
	}
	return out.Sync()
}

func chown(file *os.File, like fs.FileInfo) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	user, group := owner(like)
	if u, g := owner(info); u == user && g == group {
		return nil
	}
	return file.Chown(user, group)
}
