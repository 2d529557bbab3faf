package commands

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/service/change"
)

func (a *applyCommand) commit(ctx context.Context, changes []*change.Change) error {
	var pending []*change.Change
	for _, c := range changes {
		a.printDiff(a.selected.name(c.Item.Ref), c)
		if c.Plan.Changed() {
			pending = append(pending, c)
		}
	}
	if len(pending) == 0 {
		return nil
	}
	if a.dryRun == "none" && !a.yes {
		effect := pending[0].Effect
		if len(pending) > 1 {
			effect = "Pods will be replaced."
		}
		if err := a.confirm(ctx, fmt.Sprintf("Change %s? %s [y/N] ", format.Counted(len(pending), "workload"), effect)); err != nil {
			return err
		}
	}
	batch, done := a.client.Batch(a.options), "patched"
	if a.options.Undo {
		done = "restored"
	}
	var written []*change.Change
	for i, c := range pending {
		var err error
		var suffix string
		switch a.dryRun {
		case "client":
			suffix = " (dry run)"
		case "server":
			suffix, err = " (server dry run)", a.client.Try(ctx, c)
		default:
			err = batch.Commit(ctx, c)
		}
		if errors.Is(err, context.Canceled) {
			return a.interrupted(len(written), pending[i:])
		}
		if err != nil {
			a.report(c.Item, err)
			continue
		}
		written = append(written, c)
		fmt.Fprintf(a.Out, "%s %s%s\n", a.selected.name(c.Item.Ref), done, suffix)
	}
	if a.dryRun == "none" {
		a.finish(ctx, written)
	}
	return nil
}

// finish gives each HPA its utilisation targets once its workload has rolled.
func (a *applyCommand) finish(ctx context.Context, written []*change.Change) {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	var finishing sync.WaitGroup
	var printing sync.Mutex
	for _, c := range written {
		if c.NeedsFinish() {
			fmt.Fprintf(a.ErrOut, "Waiting for the rollout of %s. It is safe to stop: %s scales alike meanwhile.\n", a.selected.name(c.Item.Ref), c.Scaler)
		}
	}
	for _, c := range written {
		if c.Scaler == nil {
			continue
		}
		finishing.Go(func() {
			err := a.client.Finish(ctx, c)
			printing.Lock()
			defer printing.Unlock()
			if err != nil {
				a.report(c.Item, err)
			} else {
				fmt.Fprintf(a.Out, "%s patched\n", a.selected.name(c.Scaler.Ref))
			}
		})
	}
	finishing.Wait()
}

func (a *applyCommand) interrupted(done int, left []*change.Change) error {
	names := make([]string, len(left))
	for i, c := range left {
		names[i] = a.selected.name(c.Item.Ref)
	}
	return fmt.Errorf("interrupted: %s changed, as listed above, and %d not: %s. The same command does the rest",
		format.Counted(done, "workload"), len(left), format.Some(names))
}

func (a *applyCommand) confirm(ctx context.Context, question string) error {
	fmt.Fprint(a.ErrOut, question)
	answers := make(chan string, 1)
	go func() { // a read cannot be interrupted, and Ctrl-C must still end the program
		line, _ := bufio.NewReader(a.In).ReadString('\n')
		answers <- line
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(a.ErrOut)
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("not confirmed, so nothing was changed (--yes skips the question)")
	}
	return nil
}
