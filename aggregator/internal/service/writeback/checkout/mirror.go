package checkout

import (
	"os"
	"path/filepath"
	"strings"
)

// Mirror makes the repository appear in an empty folder as it would be after some changes, for a program that reads it
// from the disk. All is a link but the changed files, the folders on the way to them, and those in and around workDir.
// It returns the place of the directory in the mirror.
func (c *Checkout) Mirror(into, workDir string, changes Changes) (string, error) {
	top, work := c.Abs(c.Top()), c.Abs(workDir)+"/"
	var mirror func(dir string) error
	mirror = func(dir string) error {
		entries, err := os.ReadDir(dir)
		for i := 0; err == nil && i < len(entries); i++ {
			from := filepath.Join(dir, entries[i].Name())
			to := filepath.Join(into, strings.TrimPrefix(from, top))
			isNeeded := strings.HasPrefix(work, from+"/") || strings.HasPrefix(from, work) && !strings.HasPrefix(entries[i].Name(), ".")
			for name := range changes {
				isNeeded = isNeeded || strings.HasPrefix(c.Abs(name), from+"/")
			}
			if content, changed := changes[c.Real(from)]; changed {
				err = os.WriteFile(to, content, 0o600)
			} else if !entries[i].IsDir() || !isNeeded {
				err = os.Symlink(from, to)
			} else if err = os.Mkdir(to, 0o700); err == nil {
				err = mirror(from)
			}
		}
		return err
	}
	return filepath.Join(into, strings.TrimPrefix(c.dir, top)), mirror(top)
}
