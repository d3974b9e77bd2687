package flux

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The controller flags that shardgen reads or writes.
const (
	SelectorFlag    = "--watch-label-selector"
	ConcurrentFlag  = "--concurrent"
	EventsFlag      = "--events-addr"
	MetricsFlag     = "--metrics-addr"
	HealthFlag      = "--health-addr"
	StorageFlag     = "--storage-addr"
	StoragePathFlag = "--storage-path"
	GatesFlag       = "--feature-gates"
	AdvertiseFlag   = "--storage-adv-addr"

	allNamespacesFlag = "--watch-all-namespaces"
)

// Args is a controller's command line.
type Args []string

// Flag is one flag on a command line, in "--a=b", "--a b" or "--a" form.
type Flag struct {
	Name, Value string
	start, end  int
}

// ArgsOf returns a container's whole command line.
func ArgsOf(c *corev1.Container) Args { return slices.Concat(c.Command, c.Args) }

// Flags returns the flags in order. Controllers take no other arguments, so a
// bare word after a flag is its value.
func (a Args) Flags() []Flag {
	flags := make([]Flag, 0, len(a))
	for i := range a.end() {
		if !strings.HasPrefix(a[i], "--") {
			continue
		}
		name, value, joined := strings.Cut(a[i], "=")
		flag := Flag{name, value, i, i + 1}
		if !joined && i+1 < len(a) && !strings.HasPrefix(a[i+1], "-") {
			flag.Value = a[i+1]
			flag.end = i + 2
		}
		flags = append(flags, flag)
	}
	return flags
}

// end is the index of the "--" that ends the flags, if there is one.
func (a Args) end() int {
	if i := slices.Index(a, "--"); i >= 0 {
		return i
	}
	return len(a)
}

// Get returns a flag's value. As in the controllers, the last one wins.
func (a Args) Get(name string) (value string, found bool) {
	for _, flag := range a.Flags() {
		if flag.Name == name {
			value = flag.Value
			found = true
		}
	}
	return value, found
}

// turnsOff reports whether a boolean flag ends up false. Such a flag takes a
// value only after "=": followed by the word false, it is true.
func (a Args) turnsOff(name string) (off bool) {
	for _, flag := range a.Flags() {
		if flag.Name == name {
			on, err := strconv.ParseBool(flag.Value)
			off = err == nil && !on && flag.end == flag.start+1
		}
	}
	return off
}

// Set returns the command line with name=value as that flag's only use.
func (a Args) Set(name, value string) Args { return a.Replace(name, name+"="+value) }

// Replace returns the command line with every use of a flag removed, and with
// in the place of the first, or last if there was none.
func (a Args) Replace(name string, with ...string) Args {
	return a.ReplaceAll(map[string][]string{name: with})
}

// ReplaceAll is Replace for many flags, in one pass. New ones follow in the order of their names.
func (a Args) ReplaceAll(with map[string][]string) Args {
	out := a[:0:0]
	pending := maps.Clone(with)
	copied := 0
	for _, flag := range a.Flags() {
		if _, replaced := with[flag.Name]; replaced {
			out = append(append(out, a[copied:flag.start]...), pending[flag.Name]...)
			delete(pending, flag.Name)
			copied = flag.end
		}
	}
	out = append(out, a[copied:a.end()]...)
	for _, name := range slices.Sorted(maps.Keys(pending)) {
		out = append(out, pending[name]...)
	}
	return append(out, a[a.end():]...)
}

// Without returns the command line without any flag that other uses.
func (a Args) Without(other Args) Args {
	names := map[string][]string{}
	for _, flag := range other.Flags() {
		names[flag.Name] = nil
	}
	return a.ReplaceAll(names)
}
