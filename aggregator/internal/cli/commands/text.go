package commands

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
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
