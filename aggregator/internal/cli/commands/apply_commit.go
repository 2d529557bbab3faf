package commands

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/service/apply"
)

func (a *applyCommand) commit(ctx context.Context, changes []*apply.Change) error {
	var pending []*apply.Change
	for _, change := range changes {
		a.printDiff(a.selected.name(change.Item.Ref), change)
		if change.Plan.Changed() {
			pending = append(pending, change)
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
	var written []*apply.Change
	for i, change := range pending {
		var err error
		var suffix string
		switch a.dryRun {
		case "client":
			suffix = " (dry run)"
		case "server":
			suffix, err = " (server dry run)", a.client.Try(ctx, change)
		default:
			err = batch.Commit(ctx, change)
		}
		if errors.Is(err, context.Canceled) {
			return a.interrupted(len(written), pending[i:])
		}
		if err != nil {
			a.report(change.Item, err)
			continue
		}
		written = append(written, change)
		fmt.Fprintf(a.Out, "%s %s%s\n", a.selected.name(change.Item.Ref), done, suffix)
	}
	if a.dryRun == "none" {
		a.finish(ctx, written)
	}
	return nil
}

// finish gives each HPA its utilisation targets once its workload has rolled.
func (a *applyCommand) finish(ctx context.Context, written []*apply.Change) {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	var finishing sync.WaitGroup
	var printing sync.Mutex
	for _, change := range written {
		if change.NeedsFinish() {
			fmt.Fprintf(a.ErrOut, "Waiting for the rollout of %s. It is safe to stop: %s scales alike meanwhile.\n", a.selected.name(change.Item.Ref), change.Scaler)
		}
	}
	for _, change := range written {
		if change.Scaler == nil {
			continue
		}
		finishing.Go(func() {
			err := a.client.Finish(ctx, change)
			printing.Lock()
			defer printing.Unlock()
			if err != nil {
				a.report(change.Item, err)
			} else {
				fmt.Fprintf(a.Out, "%s patched\n", a.selected.name(change.Scaler.Ref))
			}
		})
	}
	finishing.Wait()
}

func (a *applyCommand) interrupted(done int, left []*apply.Change) error {
	names := make([]string, len(left))
	for i, change := range left {
		names[i] = a.selected.name(change.Item.Ref)
	}
	return fmt.Errorf("interrupted: %s changed, as listed above, and %d not: %s. The same command does the rest",
		format.Counted(done, "workload"), len(left), nameSome(names))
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
