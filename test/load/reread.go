package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// readByte is a call, so that the compiler cannot drop a read whose result nothing uses.
//
//go:noinline
func readByte(memory []byte, i int) byte { return memory[i] }

// reread uses a file as a database does: by scans, by reading pages at random, or by touching them in a mapping.
func reread(size int, dir, how string, perSecond int) error {
	if err := writeFile(size, dir); err != nil {
		return err
	}
	file, page := kept[len(kept)-1], make([]byte, os.Getpagesize())
	mapping, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	if err = cmp.Or(err, file.Sync()); err != nil {
		return err
	}
	pages, random := size/len(page), rand.New(rand.NewPCG(1, 2))
	readAt := func(n int) { _, _ = file.ReadAt(page, int64(n*len(page))) } // within a file that was just written
	next := map[string]func(int){
		"scan":   func(count int) { readAt(count % pages) },
		"random": func(int) { readAt(random.IntN(pages)) },
		"mapped": func(int) { readByte(mapping, random.IntN(pages)*len(page)) },
	}[how]
	if next == nil {
		return fmt.Errorf("%q is not scan, random or mapped", how)
	}
	go func() {
		for count, ticks := 0, time.Tick(slice); ; <-ticks {
			for range max(perSecond/len(page)/int(time.Second/slice), 1) {
				next(count)
				count++
			}
		}
	}()
	return nil
}
