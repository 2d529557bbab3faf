package faults

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/snug-dev/snug/test/cluster"
)

// service is a process that is started again whenever it ends, as a kubelet would.
type service struct {
	logFile string
	command []string

	mu      sync.Mutex
	process *cluster.Process
	wanted  bool
}

func (s *service) start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted = true
	return s.spawn()
}

func (s *service) spawn() error {
	process, err := cluster.StartProcess(exec.Command(s.command[0], s.command[1:]...), s.logFile)
	if err != nil {
		return err
	}
	s.process = process
	go func() {
		<-process.Done()
		<-time.After(300 * time.Millisecond)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.wanted && s.process == process {
			_ = s.spawn() // whoever waits for the service will say that it is missing
		}
	}()
	return nil
}

func (s *service) current() *cluster.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process
}

// abandon ends the restarts, and returns the last process.
func (s *service) abandon() *cluster.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted = false
	return s.process
}

func (s *service) tail() string {
	lines := strings.SplitAfter(s.current().Log(), "\n")
	return fmt.Sprintf("--- %s\n%s", filepath.Base(s.logFile), strings.Join(lines[max(0, len(lines)-40):], ""))
}

func ended(ctx context.Context, process *cluster.Process) error {
	select {
	case <-process.Done():
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the process should have ended: %w", ctx.Err())
	}
}

// lapse lets time pass as part of a fault. No check rests on it.
func lapse(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
