package flux_test

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func args(line string) flux.Args { return strings.Fields(line) }

func TestAFlagIsReadByItsWholeName(t *testing.T) {
	for line, want := range map[string]string{
		"--concurrent=5":                       "5",
		"--concurrent 5":                       "5",
		"--concurrent 5 --concurrent-ssa=8":    "5",
		"--concurrent=4 --concurrent 5":        "5",
		"--concurrent=a=b":                     "a=b",
		"--concurrent --log-level=info":        "",
		"--concurrent=5 -- --concurrent=other": "5",
	} {
		value, found := args(line).Get(flux.ConcurrentFlag)
		assert.True(t, found, line)
		assert.Equal(t, want, value, line)
	}
	_, found := args("--concurrent-ssa=8 -- --concurrent=5").Get(flux.ConcurrentFlag)
	assert.False(t, found)
}

func TestSetLeavesOneUseInThePlaceOfTheFirst(t *testing.T) {
	for line, want := range map[string]string{
		"":                                      "--concurrent=9",
		"--concurrent-ssa=8":                    "--concurrent-ssa=8 --concurrent=9",
		"--concurrent 5 --concurrent-ssa=8":     "--concurrent=9 --concurrent-ssa=8",
		"--a --concurrent=4 --b --concurrent 5": "--a --concurrent=9 --b",
		"--a -- --concurrent=5":                 "--a --concurrent=9 -- --concurrent=5",
	} {
		assert.Equal(t, args(want), args(line).Set(flux.ConcurrentFlag, "9"), line)
	}
}

func TestReplacingWithNothingRemovesAFlagAndItsValue(t *testing.T) {
	assert.Equal(t, args("--a --b=1"), args("--a --events-addr http://x --b=1").Replace(flux.EventsFlag))
}

func TestFlagsInTheCommandCountToo(t *testing.T) {
	c := &corev1.Container{Command: args("/controller --a=1"), Args: args("--b=2")}
	assert.Equal(t, args("/controller --a=1 --b=2"), flux.ArgsOf(c))
}

// asController parses a command line with the library that the controllers use.
func asController(line flux.Args) (values map[string]string, all, ok bool) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	for _, name := range []string{"concurrent", "concurrent-ssa", "events-addr"} {
		set.String(name, "", "")
	}
	set.BoolVar(&all, "watch-all-namespaces", true, "")
	ok = set.Parse(line) == nil
	values = map[string]string{}
	set.Visit(func(f *pflag.Flag) {
		if f.Value.Type() == "string" {
			values["--"+f.Name] = f.Value.String()
		}
	})
	return values, all, ok
}

// lacksAValue reports a text flag followed by another flag. pflag swallows that
// as its value, which cannot be known without the controller's own list of flags.
func lacksAValue(line flux.Args) bool {
	for i := 1; i < len(line); i++ {
		if slices.Contains([]string{"--concurrent", "--concurrent-ssa", "--events-addr"}, line[i-1]) && strings.HasPrefix(line[i], "-") {
			return true
		}
	}
	return false
}

func FuzzArgs(f *testing.F) {
	f.Add("--concurrent 5 --concurrent-ssa=8", "9")
	f.Add("--events-addr= --concurrent=1 --watch-all-namespaces=0 --concurrent 2", "--x")
	f.Add("--watch-all-namespaces false -- --concurrent=1", "")
	f.Fuzz(func(t *testing.T, text, value string) {
		line := flux.Args(strings.Split(text, " "))
		before := slices.Clone(line)
		set := line.Set(flux.ConcurrentFlag, value)
		require.Equal(t, before, line, "the input is never changed")
		got, _ := set.Get(flux.ConcurrentFlag)
		require.Equal(t, value, got)
		require.Equal(t, set, set.Set(flux.ConcurrentFlag, value))

		want, all, ok := asController(line)
		if !ok || lacksAValue(line) {
			return
		}
		for name, value := range want {
			got, _ := line.Get(name)
			require.Equal(t, value, got, "%s is read as the controller reads it", name)
		}
		watch, _ := flux.WatchOf(&corev1.Container{Args: line}, "flux-system")
		require.Equal(t, all, watch.Namespace == "")

		want[flux.ConcurrentFlag] = value
		after, allAfter, ok := asController(set)
		require.True(t, ok)
		require.Equal(t, want, after, "the controller sees that one change and no other")
		require.Equal(t, all, allAfter)
	})
}
