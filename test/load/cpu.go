package main

import (
	"context"
	"math"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	slice = 50 * time.Millisecond
	// maxDebt is how much CPU time is made up for after the machine withheld it.
	maxDebt = 250 * time.Millisecond
)

var stopCPU = func() {}

func useCPU(cores float64) {
	stopCPU()
	var ctx context.Context
	ctx, stopCPU = context.WithCancel(context.Background())
	burn(ctx, cores)
}

func burst(cores float64, length, every time.Duration) {
	for range time.Tick(every) {
		ctx, cancel := context.WithCancel(context.Background())
		burn(ctx, cores)
		time.AfterFunc(length, cancel)
	}
}

// burn goes by each thread's own clock, so that the load is the same on a slow or busy machine.
func burn(ctx context.Context, cores float64) {
	threads := math.Ceil(cores)
	for range int(threads) {
		go func() {
			runtime.LockOSThread()
			due, last := threadTime(), time.Now()
			for ticks := time.Tick(slice); ctx.Err() == nil; <-ticks {
				now := time.Now()
				due = min(due+time.Duration(float64(now.Sub(last))*cores/threads), threadTime()+maxDebt)
				last = now
				for threadTime() < due && ctx.Err() == nil {
				}
			}
		}()
	}
}

func threadTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t) // this clock always exists
	return time.Duration(t.Nano())
}
