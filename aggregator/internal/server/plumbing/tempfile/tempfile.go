// Package tempfile keeps pieces of data in a file that has no name and ends with the process. The kernel caches it while
// memory is to spare, and gives that memory up when it is not.
package tempfile

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
	"os"
	"slices"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// File is made in os.TempDir at the first write. The zero value is ready to use. It has no lock.
type File struct {
	file *os.File
	end  int64
	// Each piece has a slot of a power of two bytes, so it can change in place. free has the unused ones, by that power.
	free [33][]int64
}

// Piece says where some data is. The zero value is no data.
type Piece struct {
	offset    int64
	size, sum uint32
}

func (p Piece) power() int { return bits.Len32(p.size - 1) }

// Write stores data, which must not be empty.
func (f *File) Write(data []byte) (Piece, error) {
	if err := f.open(); err != nil {
		return Piece{}, err
	}
	p := Piece{offset: f.end, size: uint32(len(data)), sum: crc32.Checksum(data, castagnoli)}
	if free := &f.free[p.power()]; len(*free) > 0 {
		p.offset, *free = (*free)[len(*free)-1], (*free)[:len(*free)-1]
	} else {
		f.end += 1 << p.power()
	}
	if _, err := f.file.WriteAt(data, p.offset); err != nil {
		f.Free(p)
		return Piece{}, err
	}
	return p, nil
}

func (f *File) open() (err error) {
	if f.file != nil {
		return nil
	}
	if f.file, err = os.CreateTemp("", "snug-"); err != nil {
		return err
	}
	return os.Remove(f.file.Name())
}

// Read returns a piece in the memory of buf.
func (f *File) Read(p Piece, buf []byte) ([]byte, error) {
	buf = slices.Grow(buf[:0], int(p.size))[:p.size]
	_, err := f.file.ReadAt(buf, p.offset)
	if err == nil && crc32.Checksum(buf, castagnoli) != p.sum {
		err = errors.New("their checksum is wrong")
	}
	if err != nil {
		return nil, fmt.Errorf("%d bytes from byte %d of %s: %w", p.size, p.offset, f.file.Name(), err)
	}
	return buf, nil
}

// Free gives a piece's room to the next write of about its size.
func (f *File) Free(p Piece) {
	if p != (Piece{}) {
		f.free[p.power()] = append(f.free[p.power()], p.offset)
	}
}
