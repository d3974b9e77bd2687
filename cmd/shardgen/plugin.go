package main

import (
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flux-shardgen/shardgen/generator/report"
)

// pluginName is what its user types to run a program that is named kubectl-shardgen.
const pluginName = "kubectl shardgen"

func isPlugin(program string) bool { return filepath.Base(program) == "kubectl-shardgen" }

// hints is a stream in which each command that the reader is told to run begins with pluginName.
type hints struct {
	io.Writer
	command *regexp.Regexp
}

func (h *hints) Write(p []byte) (int, error) {
	if _, err := h.Writer.Write(h.command.ReplaceAll(p, []byte("${1}"+pluginName+"${2}"))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// commandIn matches the program's name only before one of root's commands, and after one of the given openings.
func commandIn(root *cobra.Command, openings string) *regexp.Regexp {
	var names []string
	for _, cmd := range root.Commands() {
		names = append(names, cmd.Name())
	}
	return regexp.MustCompile(`(` + openings + `)shardgen( (?:` + strings.Join(names, "|") + `)(?m:[ ",;]|$))`)
}

// runAsPlugin gives the usage pluginName, and makes ready to do the same for hints.
func (a *app) runAsPlugin(root *cobra.Command) {
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: pluginName}
	root.SetOut(&hints{a.stdout, commandIn(root, `(?m:^)  |"`)})
	a.hint = commandIn(root, `"|\brun |Next: `)
}

// withHints leaves w as it is unless the program is a plugin.
func (a *app) withHints(w io.Writer) io.Writer {
	if a.hint == nil {
		return w
	}
	return &hints{w, a.hint}
}

// printsProse reports whether a command's stdout is for people, and shows nothing of the user's files.
func (a *app) printsProse(cmd *cobra.Command) bool {
	return a.format == report.Text && !slices.Contains([]string{"bootstrap", "diff", "explain"}, cmd.Name())
}
