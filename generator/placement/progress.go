package placement

// journey is an object's move. Only the methods in this file change its progress.
type journey struct {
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
	// released is true once the process that had it in hand has been killed.
	released bool
}

// progress is how far a move has come.
type progress int

const (
	staying progress = iota
	queued
	// blocked cannot move this instant, and may in the next.
	blocked
	// unconfirmed has the key, and its new controller has yet to show that it has the object.
	unconfirmed
	arrived
	left
)

func isQueued(it *item) bool { return it.progress == queued }

// stay says where an object belongs, with no move to take it there.
func (j *journey) stay(key string) { *j = journey{to: key} }

func (j *journey) queue(to string, reason Reason) {
	*j = journey{to: to, reason: reason, progress: queued}
}

func (j *journey) retreat(to string, reason Reason) {
	j.queue(to, reason)
	j.retreats = true
}

func (j *journey) block(obstacle string) {
	j.progress = blocked
	j.obstacle = obstacle
}

// resume queues again an object that was blocked, or was left for another round.
func (j *journey) resume() {
	if j.progress == blocked || j.progress == left && j.retryable {
		j.progress = queued
		j.retryable = false
	}
}

func (j *journey) leave(obstacle string) {
	j.progress = left
	j.obstacle = obstacle
}

// putOff leaves an object for this round only.
func (j *journey) putOff(obstacle string) {
	j.leave(obstacle)
	j.retryable = true
}

func (j *journey) refuse(err error) {
	j.leave(err.Error())
	j.err = err
}

func (j *journey) depart(wasReady bool) {
	j.progress = unconfirmed
	j.wasReady = wasReady
}

func (j *journey) arrive() { j.progress = arrived }
