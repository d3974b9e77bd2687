package placement

import (
	"errors"
	"time"

	"github.com/flux-shardgen/shardgen/generator/run"
)

// moveState is an object's move. Only the methods in this file change its progress.
type moveState struct {
	to       string
	reason   Reason
	progress progress
	// obstacle says why it is not on its key yet, and err why the API server refused.
	obstacle string
	err      error
	tries    int
	// retryable is true if it was left for the sake of another move, and may go in another round.
	retryable bool

	// fetched is true once it has been tried for a fresh fetch.
	fetched bool
	// asks is the request to reconcile it that its move has to carry, and request the last one that was made.
	asks, request string
	// wasReady is from when it moved.
	wasReady bool
	// retreats is true if it is going back to where it worked, and undoes is the object that could not follow it.
	retreats bool
	undoes   *item
	// abandoned is the heartbeat that it had when the process that held it was killed.
	abandoned time.Time
}

// progress is how far a move has come.
type progress int

const (
	unmoved progress = iota
	queued
	// blocked cannot move this instant, and may in the next.
	blocked
	// unconfirmed has the key, and its new controller has yet to show that it has the object.
	unconfirmed
	arrived
	left
)

func isQueued(it *item) bool { return it.progress == queued }

// isRefused reports whether the API server has said no to an item's move. The item may be nil.
func isRefused(it *item) bool {
	return it != nil && it.err != nil && !errors.Is(it.err, run.ErrPassing)
}

// stay says where an object belongs, with no move to take it there.
func (s *moveState) stay(key string) { *s = moveState{to: key} }

func (s *moveState) queue(to string, reason Reason) {
	*s = moveState{to: to, reason: reason, progress: queued}
}

func (s *moveState) retreat(to string, reason Reason) {
	s.queue(to, reason)
	s.retreats = true
}

func (s *moveState) block(obstacle string) {
	s.progress = blocked
	s.obstacle = obstacle
}

// resume queues again an object that was blocked, or was left for another round.
func (s *moveState) resume() {
	if s.progress == blocked || s.progress == left && s.retryable {
		s.progress = queued
		s.retryable = false
	}
}

func (s *moveState) leave(obstacle string) {
	s.progress = left
	s.obstacle = obstacle
}

// putOff leaves an object for this round only.
func (s *moveState) putOff(obstacle string) {
	s.leave(obstacle)
	s.retryable = true
}

func (s *moveState) refuse(err error) {
	s.leave(err.Error())
	s.err = err
}

func (s *moveState) depart(wasReady bool) {
	s.progress = unconfirmed
	s.wasReady = wasReady
}

func (s *moveState) arrive() { s.progress = arrived }
