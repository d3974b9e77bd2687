package run

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// recorder notes the order of a run's calls. A pause takes it a second.
type recorder struct {
	Cluster
	now     time.Time
	calls   []string
	saveErr error
}

func (c *recorder) Now() time.Time     { return c.now }
func (*recorder) Fleet() *health.Fleet { return health.NewFleet("default", "flux-system") }

func (c *recorder) note(ctx context.Context, call string) error {
	if ctx.Err() == nil {
		c.calls = append(c.calls, call)
	}
	return context.Cause(ctx)
}

func (c *recorder) Observe(ctx context.Context) error { return c.note(ctx, "observe") }

func (c *recorder) Save(ctx context.Context, _ *state.State) error {
	return errors.Join(c.note(ctx, "save"), c.saveErr)
}

func (c *recorder) Apply(ctx context.Context, _ []Want) []Applied {
	return []Applied{{Err: c.note(ctx, "apply")}}
}

func (c *recorder) Pause(ctx context.Context, _ Wait) error {
	c.now = c.now.Add(time.Second)
	return c.note(ctx, "pause")
}

func start(t *testing.T, c *recorder) (context.Context, *Run) {
	return New(t.Context(), c, &state.State{}, DefaultOptions(), c.now.Add(time.Minute), slog.New(slog.DiscardHandler))
}

func TestTheStateIsSavedBeforeEachWriteAndWait(t *testing.T) {
	c := &recorder{}
	ctx, r := start(t, c)
	r.Apply(ctx, []Want{{}})
	require.NoError(t, r.Sleep(ctx, "a test", c.now.Add(time.Second)))
	assert.Equal(t, []string{"save", "apply", "save", "pause"}, c.calls)
}

func TestOnlyARescueIsWrittenWhenTheStateCannotBeSaved(t *testing.T) {
	c := &recorder{saveErr: errors.New("etcd is full")}
	ctx, r := start(t, c)
	require.NoError(t, r.Apply(ctx, []Want{{Rescue: true}})[0].Err)
	require.ErrorIs(t, r.Apply(ctx, []Want{{}})[0].Err, c.saveErr)
	assert.Equal(t, []string{"save", "apply", "save"}, c.calls)
}

func TestTheFleetIsReadAgainOnlyAfterAWriteOrAWait(t *testing.T) {
	c := &recorder{}
	ctx, r := start(t, c)
	require.NoError(t, errors.Join(r.Look(ctx), r.Look(ctx)))
	r.Apply(ctx, []Want{{}})
	require.NoError(t, r.Look(ctx))
	assert.Equal(t, []string{"observe", "save", "apply", "observe"}, c.calls)
}

func TestAWaitLeavesHalfOfTheRunForWhatFollows(t *testing.T) {
	c := &recorder{}
	ctx, r := start(t, c)
	require.NoError(t, r.Sleep(ctx, "a test", r.Within(time.Hour)))
	assert.Equal(t, r.Budget/2, r.Left())
}
