package commands

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/pkg/annotation"
)

// outputFlag is -o, checked before anything is read.
type outputFlag struct {
	format  string
	allowed []string
}

func addOutputFlag(cmd *cobra.Command, allowed ...string) *outputFlag {
	flag := &outputFlag{allowed: allowed}
	cmd.Flags().VarP(flag, "output", "o", "Output format: "+strings.Join(allowed, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)))
	return flag
}

func (f *outputFlag) String() string { return f.format }
func (f *outputFlag) Type() string   { return "string" }
func (f *outputFlag) isData() bool   { return f.format == "json" || f.format == "yaml" }

func (f *outputFlag) Set(format string) error {
	if !slices.Contains(f.allowed, format) {
		return fmt.Errorf("the formats are %s", strings.Join(f.allowed, ", "))
	}
	f.format = format
	return nil
}

// style is a terminal's code for a look. No meaning rests on one alone.
type style string

const (
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

func (e *env) styled(s style, text string) string {
	if !printers.AllowsColorOutput(e.terminal) {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// grouped gathers names by what is said of them.
type grouped struct {
	texts []string
	names map[string][]string
}

func (g *grouped) add(text, name string) {
	if g.names == nil {
		g.names = map[string][]string{}
	}
	if g.names[text] = append(g.names[text], name); len(g.names[text]) == 1 {
		g.texts = append(g.texts, text)
	}
}

// lines yields "NAMES: TEXT", in the order in which each text first came.
func (g *grouped) lines(yield func(string) bool) {
	for _, text := range g.texts {
		if !yield(format.Some(g.names[text]) + ": " + text) {
			return
		}
	}
}

// modeText is "advise", or "auto, waiting".
func modeText(mode policy.Mode, state annotation.State) string {
	if state == "" {
		return cmp.Or(string(mode), "-")
	}
	return string(mode) + ", " + string(state)
}

// statusText is "waiting for 3h more, because …".
func statusText(s target.Status, now time.Time) string {
	text := cmp.Or(string(s.State), "left alone")
	if s.Until.After(now) {
		text += " for " + duration.HumanDuration(s.Until.Sub(now)) + " more"
	}
	if s.Reason != "" {
		text += ", because " + s.Reason
	}
	return text
}
