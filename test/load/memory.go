package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

var (
	held       int
	heldMemory [][]byte
	// kept stops the collector from closing the files whose cache is wanted.
	kept []*os.File
)

// take maps memory outside Go's heap, so that exactly this much is used.
func take(size int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	return memory, err
}

func hold(size int) error {
	held += size
	memory, err := take(size)
	heldMemory = append(heldMemory, memory)
	return err
}

func free() (err error) {
	for _, memory := range heldMemory {
		err = errors.Join(err, unix.Munmap(memory))
	}
	held, heldMemory = 0, nil
	return err
}

func touch() {
	for _, memory := range heldMemory {
		for i := 0; i < len(memory); i += os.Getpagesize() {
			readByte(memory, i)
		}
	}
}

func spike(size int, length time.Duration) error {
	memory, err := take(size)
	if err != nil {
		return err
	}
	time.Sleep(length)
	return unix.Munmap(memory)
}

func churn(size int, half time.Duration) {
	for {
		if err := spike(size, half); err != nil {
			fail("churn", err)
		}
		time.Sleep(half)
	}
}

func grow(perSecond, total int) error {
	start, base := time.Now(), held
	for ticks := time.Tick(20 * time.Millisecond); held < total; <-ticks {
		due := min(base+int(time.Since(start).Seconds()*float64(perSecond))&^(os.Getpagesize()-1), total)
		if due > held {
			if err := hold(due - held); err != nil {
				return err
			}
		}
	}
	return nil
}

// fillCache reads a sparse file, which needs no disk and leaves no dirty pages. Reading it twice
// makes the pages active, and so part of the working set.
func fillCache(size int, dir string) error {
	file, err := namelessFile(dir)
	if err != nil {
		return err
	}
	if err := file.Truncate(int64(size)); err != nil {
		return err
	}
	const stretch = 4 << 20
	for offset := int64(0); offset < int64(size); offset += stretch {
		for range 2 {
			if _, err := io.Copy(io.Discard, io.NewSectionReader(file, offset, stretch)); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeFile(size int, dir string) error {
	file, err := namelessFile(dir)
	block := make([]byte, 64<<10)
	for written := 0; written < size && err == nil; written += len(block) {
		_, err = file.Write(block)
	}
	return err
}

// namelessFile goes when the process does, however that ends.
func namelessFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "load-")
	if err != nil {
		return nil, err
	}
	kept = append(kept, file)
	return file, os.Remove(file.Name())
}

func child(steps ...string) *exec.Cmd {
	self, _ := os.Executable() // if not, starting the child says why
	cmd := exec.Command(self, append([]string{"volunteer"}, steps...)...)
	cmd.Stderr = os.Stderr
	return cmd
}

func runChild(size string) error {
	err := child("hold="+size, "exit").Run()
	if exit := new(exec.ExitError); errors.As(err, &exit) && !exit.Exited() {
		fmt.Println("child:", err)
		return nil
	}
	return err
}

func startBystander(size string) error {
	cmd := child("hold=" + size)
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "done hold") {
			go func() { fmt.Println("bystander:", cmd.Wait()) }()
			return nil
		}
	}
	return fmt.Errorf("the bystander ended early: %w", cmd.Wait())
}
