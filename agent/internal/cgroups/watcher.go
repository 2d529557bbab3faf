package cgroups

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// change is a directory that was made, removed or killed, or a notice that some changes were missed.
type change struct {
	kind      changeKind
	hierarchy *hierarchy
	path      string
}

type changeKind int

const (
	made changeKind = iota
	removed
	killed
	missed
)

// watcher follows directories through one inotify instance. All but close is for one goroutine.
// A nil watcher follows nothing.
type watcher struct {
	fd      int
	file    *os.File // the same descriptor, through Go's poller, so that close ends a read
	watched map[int]watchedDir
	byPath  map[string]int
	buffer  [8 << 10]byte
}

type watchedDir struct {
	hierarchy *hierarchy
	path      string
}

func newWatcher() (*watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		// By default root has 128 instances, and containerd takes one for each container.
		return nil, fmt.Errorf("watch cgroups (see the sysctl fs.inotify.max_user_instances): %w", err)
	}
	return &watcher{
		fd:      fd,
		file:    os.NewFile(uintptr(fd), "inotify"),
		watched: map[int]watchedDir{},
		byPath:  map[string]int{},
	}, nil
}

func (w *watcher) watch(h *hierarchy, path string) error {
	if w == nil {
		return nil
	}
	var events uint32 = unix.IN_CREATE | unix.IN_DELETE | unix.IN_ONLYDIR
	if _, isPod := podUID(filepath.Base(path)); isPod {
		// For cgroup.kill. IN_MODIFY would also come each time that the kernel changed memory.events.
		events |= unix.IN_CLOSE_WRITE
	}
	id, err := unix.InotifyAddWatch(w.fd, path, events)
	if errors.Is(err, unix.ENOSPC) {
		return errors.New("watch cgroups: the limit in the sysctl fs.inotify.max_user_watches is reached")
	}
	if err != nil {
		return fmt.Errorf("watch %s: %w%s", path, err, selinuxHint(err))
	}
	if old, ok := w.byPath[path]; ok && old != id {
		w.forget(path)
	}
	w.watched[id], w.byPath[path] = watchedDir{h, path}, id
	return nil
}

// forget is needed because a watch outlives its cgroup on most kernels.
func (w *watcher) forget(path string) {
	if w == nil {
		return
	}
	if id, ok := w.byPath[path]; ok {
		_, _ = unix.InotifyRmWatch(w.fd, uint32(id)) // fails where the kernel has dropped it
		delete(w.watched, id)
		delete(w.byPath, path)
	}
}

func (w *watcher) forgetAll() {
	if w == nil {
		return
	}
	for path := range w.byPath {
		w.forget(path)
	}
}

// next waits for changes.
func (w *watcher) next() ([]change, error) {
	n, err := w.file.Read(w.buffer[:])
	if err != nil {
		return nil, fmt.Errorf("watch cgroups: %w", err)
	}
	var changes []change
	for rest := w.buffer[:n]; len(rest) > 0; {
		var event unix.InotifyEvent
		header, err := binary.Decode(rest, binary.NativeEndian, &event)
		if err != nil {
			return nil, fmt.Errorf("decode inotify event: %w", err)
		}
		end := header + int(event.Len)
		name := unix.ByteSliceToString(rest[header:end])
		rest = rest[end:]

		parent, known := w.watched[int(event.Wd)]
		switch {
		case event.Mask&unix.IN_Q_OVERFLOW != 0:
			changes = append(changes, change{kind: missed})
		case known && event.Mask&unix.IN_CLOSE_WRITE != 0 && name == "cgroup.kill":
			changes = append(changes, change{killed, parent.hierarchy, parent.path})
		case !known || event.Mask&unix.IN_ISDIR == 0:
		case event.Mask&unix.IN_CREATE != 0:
			changes = append(changes, change{made, parent.hierarchy, filepath.Join(parent.path, name)})
		case event.Mask&unix.IN_DELETE != 0:
			changes = append(changes, change{removed, parent.hierarchy, filepath.Join(parent.path, name)})
		}
	}
	return changes, nil
}

func (w *watcher) close() error {
	if w == nil {
		return nil
	}
	return w.file.Close()
}
