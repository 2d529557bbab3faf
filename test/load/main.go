// Command load puts a known load on a container. It takes steps, in order:
//
//	cpu=200m             from now on, use this much CPU
//	bursts=1500m,1s,10s  from now on, use this much more for 1 s in every 10 s
//	hold=100Mi           take this much more memory, and keep it
//	touch                read all that is held, which brings it back from swap
//	free                 give back all that is held
//	spike=700Mi,3s       take this much more memory for 3 s
//	churn=1Mi,1s         from now on, take this much more and give it back, for 1 s each
//	grow=2Mi,400Mi       take 2Mi a second until 400Mi is held in all
//	cache=300Mi,DIR      fill the page cache, through a file in DIR (not a tmpfs)
//	write=32Mi,DIR       write a file in DIR, and keep it open
//	reread=96Mi,DIR,HOW,RATE
//	                     write a file in DIR, and from now on read RATE a second of it: scan, random or mapped
//	child=512Mi          run a child that takes this much, until it ends or is killed
//	bystander=20Mi       start an idle child that holds this much and is the OOM killer's first choice
//	wait=5s              pause
//	await                pause until SIGUSR1
//	join=DIR             move into a cgroup
//	exec=PROGRAM,ARG...  become another program
//	once=DIR             make DIR; if it was there, skip the remaining steps
//	exit                 end with status 0
//
// It prints each step when it is done. After the last it stays until SIGTERM.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func main() {
	goOn, stop := make(chan os.Signal, 64), make(chan os.Signal, 1)
	signal.Notify(goOn, syscall.SIGUSR1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	go func() {
		for _, step := range os.Args[1:] {
			name, values, _ := strings.Cut(step, "=")
			if err := run(name, &arguments{step, strings.Split(values, ",")}, goOn); err != nil {
				fail(step, err)
			}
			fmt.Println("done", step)
		}
	}()
	<-stop
}

func run(name string, a *arguments, goOn <-chan os.Signal) error {
	switch name {
	case "cpu":
		useCPU(a.cores())
	case "bursts":
		go burst(a.cores(), a.duration(), a.duration())
	case "hold":
		return hold(a.bytes())
	case "touch":
		touch()
	case "free":
		return free()
	case "spike":
		return spike(a.bytes(), a.duration())
	case "churn":
		go churn(a.bytes(), a.duration())
	case "grow":
		return grow(a.bytes(), a.bytes())
	case "cache":
		return fillCache(a.bytes(), a.text())
	case "write":
		return writeFile(a.bytes(), a.text())
	case "reread":
		return reread(a.bytes(), a.text(), a.text(), a.bytes())
	case "child":
		return runChild(a.text())
	case "bystander":
		return startBystander(a.text())
	case "volunteer": // what the two above ask of their child
		return os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	case "wait":
		time.Sleep(a.duration())
	case "await":
		<-goOn
	case "join":
		return os.WriteFile(filepath.Join(strings.Join(a.values, ","), "cgroup.procs"), []byte(strconv.Itoa(os.Getpid())), 0)
	case "exec":
		return syscall.Exec(a.values[0], a.values, os.Environ())
	case "once":
		err := os.Mkdir(a.text(), 0o755)
		if errors.Is(err, fs.ErrExist) {
			select {}
		}
		return err
	case "exit":
		os.Exit(0)
	default:
		return fmt.Errorf("unknown step %q", name)
	}
	return nil
}

func fail(step string, err error) {
	fmt.Fprintf(os.Stderr, "load: %s: %v\n", step, err)
	os.Exit(2)
}

// arguments are a step's values. Each method takes the next one, and ends the program if it is wrong.
type arguments struct {
	step   string
	values []string
}

func (a *arguments) text() string {
	if len(a.values) == 0 || a.values[0] == "" {
		fail(a.step, fmt.Errorf("a value is missing"))
	}
	value := a.values[0]
	a.values = a.values[1:]
	return value
}

func (a *arguments) duration() time.Duration {
	d, err := time.ParseDuration(a.text())
	if err != nil {
		fail(a.step, err)
	}
	return d
}

func (a *arguments) cores() float64 { return a.scaled(map[string]float64{"m": 0.001}) }

func (a *arguments) bytes() int {
	return int(a.scaled(map[string]float64{"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30}))
}

func (a *arguments) scaled(suffixes map[string]float64) float64 {
	text, scale := a.text(), 1.0
	for suffix, factor := range suffixes {
		if number, ok := strings.CutSuffix(text, suffix); ok {
			text, scale = number, factor
		}
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		fail(a.step, err)
	}
	return value * scale
}
