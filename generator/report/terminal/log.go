package terminal

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// Handler returns the handler of a run's progress. Away from a terminal, as in a pod, that is structured.
func (c *Console) Handler() slog.Handler {
	if !c.interactive {
		return slog.NewTextHandler(c, nil)
	}
	return progress{console: c}
}

// progress shows each record as a line. The attribute until gives a wait its bar, as done and total do for moves.
type progress struct {
	console *Console
	attrs   []slog.Attr
}

func (progress) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (p progress) WithAttrs(attrs []slog.Attr) slog.Handler {
	return progress{p.console, slices.Concat(p.attrs, attrs)}
}

// WithGroup ignores the name, which is of use only to programs.
func (p progress) WithGroup(string) slog.Handler { return p }

func (p progress) Handle(_ context.Context, record slog.Record) error {
	record = record.Clone()
	record.AddAttrs(p.attrs...)
	t := taskOf(record)
	switch {
	case record.Level >= slog.LevelWarn:
		p.console.Warn(t.title)
	case t.total > 0:
		p.console.follow("►", t)
	case strings.HasPrefix(record.Message, "waiting "):
		p.console.follow("◎", t)
	default:
		p.console.tell(Green, "✔", "", t.title)
	}
	return nil
}

func taskOf(record slog.Record) task {
	t := task{title: record.Message, began: time.Now()}
	for attr := range record.Attrs {
		switch kind := attr.Value.Kind(); {
		case attr.Key == "until" && kind == slog.KindTime:
			t.until = attr.Value.Time()
		case attr.Key == "done" && kind == slog.KindInt64:
			t.done = attr.Value.Int64()
		case attr.Key == "total" && kind == slog.KindInt64:
			t.total = attr.Value.Int64()
		default:
			t.title += ", " + attr.Key + ": " + attr.Value.String()
		}
	}
	t.title = Flat(t.title)
	return t
}
