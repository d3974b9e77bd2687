package terminal_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/report/terminal"
)

const eraseLine = "\r\x1b[K"

// screen shows what a terminal would.
type screen struct{ strings.Builder }

func (s *screen) lines() []string {
	synctest.Wait()
	lines := strings.Split(s.String(), "\n")
	for i, line := range lines {
		versions := strings.Split(line, eraseLine)
		lines[i] = versions[len(versions)-1]
	}
	return lines
}

func TestAWaitHasABarOnlyWhileItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out screen
		log := slog.New(terminal.NewConsole(&out, true, false).Handler())

		log.Info("waiting for shard0", "until", time.Now().Add(time.Minute))
		time.Sleep(900 * time.Millisecond)
		assert.Equal(t, []string{"◎ waiting for shard0", ""}, out.lines())
		time.Sleep(14100 * time.Millisecond)
		assert.Equal(t, []string{"◎ waiting for shard0", "  █████░░░░░░░░░░░░░░░ 15s of up to 1m0s"}, out.lines())
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"◎ waiting for shard0", "  1m15s"}, out.lines())

		log.Info("shard0 passed its gate")
		log.With("lease", "a").Warn("it stays")
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"◎ waiting for shard0", "✔ shard0 passed its gate", "⚠ it stays, lease: a", ""}, out.lines())
	})
}

func TestMovesShareOneLineAndOneBar(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out screen
		console := terminal.NewConsole(&out, true, false)
		for done := range 4 {
			slog.New(console.Handler()).Info("moving objects", "done", 100*done, "total", 400)
			time.Sleep(time.Second)
		}
		assert.Equal(t, []string{"► moving objects", "  ███████████████░░░░░ 300 of 400"}, out.lines())

		console.EndBar()
		time.Sleep(time.Second)
		assert.Equal(t, []string{"► moving objects", ""}, out.lines())
	})
}

func TestAwayFromATerminalProgressIsStructured(t *testing.T) {
	var out strings.Builder
	console := terminal.NewConsole(&out, false, false)
	slog.New(console.Handler()).Info("moving objects", "done", 1, "total", 4)
	console.Warn("odd")
	console.Fail("broken")

	assert.Regexp(t, `^time=\S+ level=INFO msg="moving objects" done=1 total=4\nwarning: odd\nerror: broken\n$`, out.String())
}

func TestNothingThatAConsoleIsGivenCommandsATerminalOrARunner(t *testing.T) {
	const message = "a\x1b[2J\u009b2J\r::error::b\n::error::c\n \t\u00a0::add-mask::d\ne ##[error]f"
	for _, interactive := range []bool{true, false} {
		var out strings.Builder
		console := terminal.NewConsole(&out, interactive, false)
		fmt.Fprintln(console, message)
		console.Warn(message)
		console.Fail(message)
		slog.New(console.Handler()).Info(message, "cause", message)

		assert.NotRegexp(t, `(?m)[\x1b\x{9b}\r]|^[\s\pZ]*::|##\[`, out.String())
		assert.Equal(t, 5, strings.Count(out.String(), "add-mask::d"))
	}
}

func TestPlainTextStaysAsItIs(t *testing.T) {
	const text = "dial [::1]:443: refused\n::1\n  é # [a]\n"
	assert.Equal(t, text, terminal.Inert(text))
}

func TestABarShowsAnyPartAndNeverOverflows(t *testing.T) {
	for part, filled := range map[int64]int{0: 0, 1: 1, 500: 10, 1000: 20, 2000: 20} {
		assert.Equal(t, strings.Repeat("█", filled)+strings.Repeat("░", 20-filled), terminal.Bar(part, 1000))
	}
	assert.NotContains(t, terminal.Bar(0, 0), "█")
}
