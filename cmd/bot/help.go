package main

import (
	"fmt"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"
)

type helpCmd struct {
	Command []string `arg:"" optional:"" predictor:"command" help:"The command to describe."`
}

func (c *helpCmd) Run(parser *kong.Kong) error {
	asked, err := kong.Trace(parser, c.Command)
	if err != nil {
		return err
	}
	if asked.Error != nil {
		return fmt.Errorf("%w\nRun `bot help` for the list of commands", asked.Error)
	}
	return asked.PrintUsage(false)
}

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Run prints a script that makes the shell call bot with COMP_LINE set. The script names no command or
// flag, so a saved copy stays right after an upgrade.
func (c *completionCmd) Run() error {
	const bash = "complete -o default -C bot bot\n"
	scripts := map[string]string{
		"bash": bash,
		"zsh": "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }\n" +
			"autoload -Uz bashcompinit && bashcompinit\n" + bash,
		"fish": "complete --command bot --arguments '(COMP_LINE=(commandline --current-process --cut-at-cursor) bot)'\n",
	}
	_, err := fmt.Fprint(stdout(), scripts[c.Shell])
	return err
}

// answerCompletion prints the candidates and exits, if a shell started this process to complete a word.
func answerCompletion(parser *kong.Kong) {
	var names []string
	for _, command := range parser.Model.Children {
		if !command.Hidden {
			names = append(names, command.Name)
		}
	}
	kongplete.Complete(parser, kongplete.WithPredictor("command", complete.PredictSet(names...)))
}
