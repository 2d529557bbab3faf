// Load is the workload of the end-to-end tests: it uses just the CPU and memory that its flags say.
package main

import (
	"flag"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

const mi = 1 << 20

var (
	millicores = flag.Int("millicores", 0, "CPU to use")
	start      = flag.Int("mi", 0, "memory to take at once")
	growTo     = flag.Int("grow-to-mi", 0, "memory to end with")
	growRate   = flag.Float64("grow-mi-per-second", 2, "how fast to grow")
	childMi    = flag.Int("child-mi", 0, "run one child that takes this much memory, and outlive it")
	delay      = flag.Duration("delay", 0, "wait this long before growing, or before starting the child")
	once       = flag.String("once", "", "grow, or run the child, only if this folder is missing, and create it")
	lifetime   = flag.Duration("for", 0, "exit after this long; 0 is never")
)

func main() {
	flag.Parse()
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	if *millicores > 0 {
		go spin()
	}
	go func() {
		take(*start)
		time.Sleep(*delay)
		first := firstTime()
		if first && *growTo > *start {
			grow()
		}
		if first && *childMi > 0 {
			log.Printf("the child ended: %v", exec.Command(os.Args[0], "-mi", flag.Lookup("child-mi").Value.String()).Run())
		}
		log.Print("steady")
		if *lifetime > 0 {
			time.AfterFunc(*lifetime, func() { os.Exit(0) })
		}
	}()
	<-stop
}

// take maps memory outside Go's heap, so that the collector neither frees it nor adds to it.
func take(mebibytes int) {
	if mebibytes == 0 {
		return
	}
	memory, err := syscall.Mmap(-1, 0, mebibytes*mi, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		log.Fatal(err)
	}
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
}

// grow never hurries to make up for a stall, which would be a faster growth than the one asked for.
func grow() {
	ticker := time.NewTicker(time.Duration(float64(time.Second) / *growRate))
	defer ticker.Stop()
	began := time.Now()
	for held := *start; held < *growTo; held++ {
		<-ticker.C
		take(1)
	}
	log.Printf("grew by %.1f Mi a second", float64(*growTo-*start)/time.Since(began).Seconds())
}

func firstTime() bool {
	if *once == "" {
		return true
	}
	err := os.Mkdir(*once, 0o700)
	if err != nil && !os.IsExist(err) {
		log.Fatal(err)
	}
	return err == nil
}

// spin goes by the CPU time that the kernel charges, so the load is the same on a slow machine as on a fast one.
func spin() {
	const period = 500 * time.Millisecond
	due := cpuTime()
	for range time.Tick(period) {
		due += period * time.Duration(*millicores) / 1000
		for cpuTime() < due {
			continue
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
