package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/report/terminal"
)

// app is one invocation: its streams, its common flags and its connection.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	// console is stderr, with its marks and progress.
	console *terminal.Console

	bundle, policy          string
	kubeconfig, kubeContext string
	timeout                 time.Duration
	format                  report.Format

	// hint finds the commands in a text. It is set only in a kubectl plugin.
	hint *regexp.Regexp

	stdinRead bool
	cluster   *reconcile.Cluster
	// started: the command line was understood.
	started bool
}

const (
	applyTimeout = 20 * time.Minute
	readTimeout  = 3 * time.Minute
	// checkTime is what the check after an apply has, beside the wait for the canaries.
	checkTime = 50 * time.Second
)

// execute takes the whole command line, with the program's name.
func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout}
	root := a.root()
	if isPlugin(args[0]) {
		a.runAsPlugin(root)
	}
	console := terminal.NewConsole(report.Redacting(a.withHints(stderr)), isTerminal(stderr), takesColour(stderr))
	defer console.EndBar()
	a.stderr = console
	a.console = console
	root.SetErr(console)
	root.SetArgs(args[1:])

	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.started {
		err = usageError{err}
	}
	var problems problem.List
	switch code := exitCode(err); {
	case err == nil, errors.As(err, new(verdict)):
	case code == exitUsage:
		console.Fail(fmt.Sprintf("%v\nSee \"%s --help\".", err, cmd.CommandPath()))
	case errors.As(err, &problems):
		_ = report.Problems(a.stderr, report.Text, problems) // there is nowhere else to tell
	default:
		console.Fail(err.Error())
	}
	return exitCode(err)
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "shardgen",
		Short: "Build Flux shards from an install bundle, and keep them working",
		Long: `shardgen builds Flux shards from an install bundle and a policy, applies them
safely, and tells when one has stopped working.

Every flag can also be set as SHARDGEN_<FLAG>, such as SHARDGEN_BUNDLE.

Exit codes: 0 done, 1 could not finish, 2 usage, 3 policy or bundle refused,
4 diff found changes, 5 the check found a problem, such as a dead shard.`,
		Version:       currentVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(a.stdout)
	flags := root.PersistentFlags()
	flags.StringVarP(&a.bundle, "bundle", "b", "", "Flux's install manifests: a file, a folder, - for stdin, or cluster:REFERENCE")
	flags.StringVarP(&a.policy, "policy", "p", "", "the policy file, or - for stdin (offline default: the embedded policy)")
	flags.StringVar(&a.kubeconfig, "kubeconfig", "",
		"path to a kubeconfig (default: $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	flags.StringVar(&a.kubeContext, "context", "", "the kubeconfig context to use")
	flags.DurationVar(&a.timeout, "timeout", 0, "the longest that the command may take (default 20m for apply and uninstall, else 3m)")
	root.AddCommand(a.renderCommand(), a.validateCommand(), a.explainCommand(), a.bootstrapCommand(), a.initCommand(),
		a.adviseCommand(), a.diffCommand(), a.applyCommand(), a.statusCommand(), a.uninstallCommand(), a.versionCommand())

	// Left to itself, cobra answers an unknown shell with its help and exit 0.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args = cobra.ArbitraryArgs
		completion.RunE = func(*cobra.Command, []string) error { return errors.New("name a shell: bash, zsh, fish or powershell") }
	}
	return root
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no argument, but got %q; pass files with --bundle and --policy", cmd.Name(), args[0])
	}
	return nil
}

// command completes cmd with -o for its formats, of which the first is the
// default, and with the environment's values for its flags.
func (a *app) command(cmd *cobra.Command, formats []report.Format, run func(ctx context.Context, args []string) error) *cobra.Command {
	var names []string
	for _, format := range formats {
		names = append(names, string(format))
	}
	output := cmd.Flags().StringP("output", "o", names[0], "output format: "+strings.Join(names, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	if cmd.Args == nil {
		cmd.Args = noArguments
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := readEnvironment(cmd.Flags()); err != nil {
			return err
		}
		if !slices.Contains(names, *output) {
			return fmt.Errorf("%s has no output format %q; use one of %s", cmd.Name(), *output, strings.Join(names, ", "))
		}
		a.format = report.Format(*output)
		a.started = true
		if a.printsProse(cmd) {
			a.stdout = a.withHints(a.stdout)
		}
		return run(cmd.Context(), args)
	}
	return cmd
}

// readEnvironment fills each flag that was not given from its SHARDGEN_* variable.
// The value goes through the flag's own parser, since viper's getters turn a bad one into zero.
func readEnvironment(flags *pflag.FlagSet) error {
	variables := strings.NewReplacer("-", "_")
	settings := viper.NewWithOptions(viper.EnvKeyReplacer(variables))
	settings.SetEnvPrefix("shardgen")
	settings.AutomaticEnv()
	err := settings.BindPFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed && settings.IsSet(flag.Name) {
			if invalid := flags.Set(flag.Name, settings.GetString(flag.Name)); invalid != nil {
				err = errors.Join(err, fmt.Errorf("SHARDGEN_%s: %w", strings.ToUpper(variables.Replace(flag.Name)), invalid))
			}
		}
		if flag.Value.Type() == "duration" && settings.GetDuration(flag.Name) < 0 {
			err = errors.Join(err, fmt.Errorf("--%s is negative", flag.Name))
		}
	})
	return err
}

// deadline bounds a command by --timeout or, without one, by fallback.
func (a *app) deadline(ctx context.Context, fallback time.Duration) (context.Context, context.CancelFunc) {
	return withTimeout(ctx, cmp.Or(a.timeout, fallback))
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the timeout of %s has passed", timeout))
}

func (a *app) warn(format string, args ...any) { a.console.Warn(fmt.Sprintf(format, args...)) }
