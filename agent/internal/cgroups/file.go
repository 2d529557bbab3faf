package cgroups

import (
	"errors"
	"fmt"
	"io/fs"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Buffer is room to read one cgroup file in. One serves any number of groups, in turn.
type Buffer [8 << 10]byte

// descriptor is a plain one: os.File would add a lock and a poller registration to each.
type descriptor int

const closed descriptor = -1

// IsGone reports whether err means that the cgroup has been removed.
func IsGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) }

func unlessGone(err error) error {
	if IsGone(err) {
		return nil
	}
	return err
}

func open(dir, name string) (descriptor, error) {
	path := dir + "/" + name
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return closed, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return descriptor(fd), nil
}

// read goes round Go's scheduler, as these files never wait for I/O. An ordinary call wakes its monitor thread, which
// then polls every 20 µs for as long as sampling lasts.
func (d descriptor) read(buffer *Buffer) ([]byte, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_PREAD64, uintptr(d), uintptr(unsafe.Pointer(buffer)), uintptr(len(buffer)), 0, 0, 0)
	if errno != 0 {
		return nil, fmt.Errorf("read cgroup: %w", errno)
	}
	return buffer[:n], nil
}

func (d descriptor) readNumber(buffer *Buffer) (int64, error) {
	text, err := d.read(buffer)
	if err != nil {
		return 0, err
	}
	return parseNumber(text)
}

func (d *descriptor) close() {
	if *d != closed {
		_ = unix.Close(int(*d)) // nothing was written
		*d = closed
	}
}

func readFile(dir, name string, buffer *Buffer) ([]byte, error) {
	d, err := open(dir, name)
	if err != nil {
		return nil, err
	}
	defer d.close()
	return d.read(buffer)
}

func exists(path string) bool { return unix.Access(path, unix.F_OK) == nil }
