package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/snug-dev/snug/test/tools"
)

// A Process is a child whose output goes to a log. On Linux it dies with its parent, however that ends.
type Process struct {
	cmd     *exec.Cmd
	logFile string
	done    chan struct{}
	err     error
}

// StartProcess starts a command and appends its output to a file.
func StartProcess(cmd *exec.Cmd, logFile string) (*Process, error) {
	log, err := os.OpenFile(logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// In a group of its own, the child is spared a terminal's Ctrl-C, so that its parent can clean up in order.
	cmd.SysProcAttr.Setpgid = true
	if err := startTied(cmd); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, logFile: logFile, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end, and returns an error unless it exited with 0.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Kill is kill -9, and returns when the process is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Stop asks the process to end, and returns how it did.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	p.Resume()
	select {
	case <-p.done:
		return p.err
	case <-time.After(Patience):
		p.Kill()
		return fmt.Errorf("%s ignored SIGTERM for %v", p.name(), Patience)
	}
}

// Pause freezes the process until Resume.
func (p *Process) Pause() { p.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Log returns what the process has printed so far.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.logFile)
	return string(log)
}

// Await is the package's Await, but gives up at once if the process ends. Its error has the end of the log.
func (p *Process) Await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.done:
			cancel(fmt.Errorf("it ended (%v)", p.cmd.ProcessState))
		case <-ctx.Done():
		}
	}()
	if err := Await(ctx, check); err != nil {
		return fmt.Errorf("wait for %s: %w\n%s", p.name(), err, p.tail())
	}
	return nil
}

// AwaitHTTP waits until a URL, such as the process's /readyz, answers 200.
func (p *Process) AwaitHTTP(ctx context.Context, url string) error {
	return p.Await(ctx, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			why, _ := io.ReadAll(response.Body)
			return fmt.Errorf("%s answers %s: %s", url, response.Status, why)
		}
		return nil
	})
}

func (p *Process) name() string { return filepath.Base(p.cmd.Path) }

func (p *Process) tail() string {
	lines := strings.SplitAfter(p.Log(), "\n")
	return strings.Join(lines[max(0, len(lines)-60):], "")
}

// Await repeats a check until it passes, for as long as the context's deadline allows, or else for Patience.
func Await(ctx context.Context, check func(context.Context) error) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, Patience)
		defer cancel()
	}
	var last error
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 500*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err // a check that the deadline cut short says nothing of the cause
		}
		select {
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), last)
		case <-time.After(pause):
		}
	}
}

var builds sync.Map

// Program returns the file of snug, snug-agent or snug-aggregator, which it brings up to date once a process.
func Program(name string) (string, error) {
	if os.Getenv("RACE") != "" { // make builds it with the race detector, so keep it apart
		name = "race/" + name
	}
	build, _ := builds.LoadOrStore(name, sync.OnceValue(func() error {
		unlock, err := tools.Lock(tools.Repo("bin", name+".lock"))
		if err != nil {
			return err
		}
		defer unlock()
		return tools.Run("make", "-C", tools.Repo(), "bin/"+name)
	}))
	return tools.Repo("bin", name), build.(func() error)()
}

var takenPorts sync.Map

// FreePort returns a port that nothing listens on. It is below the kernel's ephemeral range, so no outgoing
// connection takes it before a server starts, or between two of its lives.
func FreePort() int {
	for {
		port := 10000 + rand.IntN(20000)
		if _, taken := takenPorts.LoadOrStore(port, true); taken {
			continue
		}
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		if err == nil {
			_ = listener.Close()
			return port
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			panic(err)
		}
	}
}

// FreeAddress returns "127.0.0.1:PORT" for a FreePort.
func FreeAddress() string { return fmt.Sprintf("127.0.0.1:%d", FreePort()) }
