package checkout

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// lock holds a folder until the file is closed or the process ends.
func lock(dir string, how int) (*os.File, error) {
	held, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(held.Fd()), how); err != nil {
		return nil, errors.Join(err, held.Close())
	}
	return held, nil
}

// Scratch makes a temporary folder, and removes those that killed runs have left.
func Scratch() (dir string, remove func(), err error) {
	// A folder is marked only once it is locked, so one that another run has just made is not taken for a left one.
	const prefix, mark = "snug-apply-", "in-use"
	marks, _ := filepath.Glob(filepath.Join(os.TempDir(), prefix+"*", mark))
	for _, left := range marks {
		if held, err := lock(filepath.Dir(left), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			_ = errors.Join(os.RemoveAll(filepath.Dir(left)), held.Close())
		}
	}
	if dir, err = os.MkdirTemp("", prefix); err != nil {
		return "", nil, err
	}
	held, err := lock(dir, unix.LOCK_EX)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, mark), nil, 0o600)
	}
	return dir, func() { _ = errors.Join(os.RemoveAll(dir), held.Close()) }, err
}
