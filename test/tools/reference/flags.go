package main

import (
	"fmt"
	"os/exec"
	"strings"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

func writeFlags() error {
	var page strings.Builder
	page.WriteString(generated + "# Flags\n\nThe chart sets the agent's and the aggregator's flags from [its values](values.md), " +
		"and takes more in `agent.extraArgs` and `aggregator.extraArgs`.\n")
	for _, program := range []string{"snug-agent", "snug-aggregator", "snug"} {
		path, err := cluster.Program(program)
		if err != nil {
			return err
		}
		if err := describe(&page, path, program); err != nil {
			return err
		}
	}
	return write("docs/flags.md", page.String())
}

// describe adds a command's help to the page, and then that of each subcommand.
func describe(page *strings.Builder, path string, words ...string) error {
	cmd := exec.Command(path, append(words[1:], "--help")...)
	cmd.Env = []string{"HOME=~"} // some defaults come from the environment
	help, err := tools.Output(cmd)
	if err != nil {
		return err
	}
	help, _, _ = strings.Cut(help, "\nGlobal Flags:\n")
	fmt.Fprintf(page, "\n## %s\n\n```text\n%s\n```\n", strings.Join(words, " "), strings.TrimSpace(help))

	_, commands, _ := strings.Cut(help, "\nAvailable Commands:\n")
	commands, _, _ = strings.Cut(commands, "\n\n")
	for line := range strings.Lines(commands) {
		if name := strings.Fields(line)[0]; name != "help" && name != "completion" {
			if err := describe(page, path, append(words, name)...); err != nil {
				return err
			}
		}
	}
	return nil
}
