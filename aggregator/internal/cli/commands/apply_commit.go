package commands

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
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
	progress := &commitProgress{applyCommand: a}
	for _, c := range pending {
		switch a.dryRun {
		case "client":
			progress.Written(c, nil)
		case "server":
			progress.Written(c, a.client.Try(ctx, c))
		}
	}
	if a.dryRun != "none" {
		return nil
	}
	var left []string
	for _, c := range a.client.CommitAll(ctx, pending, a.timeout, progress) {
		left = append(left, a.selected.name(c.Item.Ref))
	}
	if len(left) > 0 {
		return fmt.Errorf("interrupted: %s changed, as listed above, and %d not: %s. The same command does the rest",
			format.Counted(progress.written, "workload"), len(left), format.Some(left))
	}
	return nil
}

// commitProgress prints each step of the changes as it ends.
type commitProgress struct {
	*applyCommand
	written int
}

func (p *commitProgress) Written(c *change.Change, err error) {
	done := "patched"
	if p.options.Undo {
		done = "restored"
	}
	if err == nil {
		p.written++
	}
	done += map[string]string{"client": " (dry run)", "server": " (server dry run)"}[p.dryRun]
	if p.print(c, c.Item.Ref, done, err); err == nil && c.MinScaler != nil {
		p.print(c, c.MinScaler.Ref, done, nil)
	}
}

func (p *commitProgress) Waiting(c *change.Change) {
	fmt.Fprintf(p.ErrOut, "Waiting for the rollout of %s. It is safe to stop: %s scales alike meanwhile.\n", p.selected.name(c.Item.Ref), c.Scaler)
}

func (p *commitProgress) Finished(c *change.Change, err error) {
	p.print(c, c.Scaler.Ref, "patched", err)
}

func (p *commitProgress) print(c *change.Change, object workload.Ref, done string, err error) {
	if err != nil {
		p.report(c.Item, err)
	} else {
		fmt.Fprintln(p.Out, p.selected.name(object), done)
	}
	for _, note := range c.Notes {
		p.printWarning(note)
	}
	c.Notes = nil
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
