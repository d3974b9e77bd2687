package execute

import (
	"context"
	"time"
)

// Poll calls done, at first eagerly and then once a second, until it says so or
// the time is up. Running out of time is not an error; a cancelled context is.
func Poll(ctx context.Context, until time.Time, done func() (bool, error)) error {
	for since := time.Now(); ; {
		if finished, err := done(); finished || err != nil || !time.Now().Before(until) {
			return err
		}
		if err := pause(ctx, since, until); err != nil {
			return err
		}
	}
}

// pause grows with the wait, so that a short one ends little late and a long one makes few requests.
func pause(ctx context.Context, since, until time.Time) error {
	length := min(max(time.Since(since)/3, 10*time.Millisecond), time.Second)
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(min(length, time.Until(until))):
		return nil
	}
}
