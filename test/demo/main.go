// Command demo shows snug at work on one machine: real processes in real cgroups, and a real OOM
// kill, become advice on workloads in a real API server. With KEEP=1 it stays running.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/snug-dev/snug/test/cluster"
)

var began = time.Now()

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("this needs Linux and root, to make cgroups and load eBPF")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	var s site
	defer func() {
		step("Cleaning up")
		err = errors.Join(err, s.stop())
	}()
	if err := s.start(ctx); err != nil {
		return err
	}
	showCtx, cancel := context.WithTimeout(ctx, 2*cluster.Patience)
	defer cancel()
	if err := s.show(showCtx); err != nil {
		return errors.Join(err, s.logs())
	}
	if keep := os.Getenv("KEEP"); keep != "" && keep != "0" {
		return s.keep(ctx)
	}
	return nil
}

func step(format string, args ...any) {
	fmt.Printf("[%3.0fs] %s\n", time.Since(began).Seconds(), fmt.Sprintf(format, args...))
}
