// Package action is everything that a run can do. Pure packages choose an
// action; an executor carries it out, and fills in its results.
package action

import (
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// ErrNoRight marks a refusal that is RBAC's, and not admission's.
var ErrNoRight = errors.New("RBAC does not allow it")

// ErrPassing marks a failure that is no refusal: the API server was at fault, overloaded or out of reach.
var ErrPassing = errors.New("it may pass")

// WithRemedy adds to a refusal that is RBAC's the component that has the right.
func WithRemedy(err error, component string) error {
	if errors.Is(err, ErrNoRight) {
		return fmt.Errorf("%w; in the cluster, %s needs components/%[2]s in the overlay's kustomization.yaml", err, component)
	}
	return err
}

// Action is one step of a run. A refusal is among its results, object by
// object, so that it stops nothing else.
type Action interface{ action() }

// Write is an action that changes the cluster. The state is stored before each.
type Write interface {
	Action
	write()
}

type reading struct{}

func (reading) action() {}

type writing struct{ reading }

func (writing) write() {}

// Observe reads the whole snapshot afresh.
type Observe struct{ reading }

// Wait lets a moment pass, and then reads the namespace's Deployments and pods again.
type Wait struct {
	reading
	Until time.Time
	// Why tells people what the run waits for, and Limit for how long at most, if that is not Until.
	Why   string
	Limit time.Time
	// Up names the shards that are to come up, and Done the objects that are to
	// finish. A preview takes it that they do.
	Up   []string
	Done []snapshot.Ref
}

// List fills in lists of Flux objects, and the labels of namespaces.
type List struct {
	reading
	Queries    []snapshot.Query
	Namespaces bool
}

// Lacking returns the action that gets what a reader missed, or nil.
func Lacking(r *snapshot.Reader) Action {
	if r.Complete() {
		return nil
	}
	return &List{Queries: r.Missing, Namespaces: r.MissesNamespaces}
}

// Explain fills in why a shard is not up, from its events and its log.
type Explain struct {
	reading
	Shard string
	// Env says which values to mask.
	Env policy.Env
}

// Measure reads controllers' own counts of their worker time. One that cannot be reached is left out.
type Measure struct {
	reading
	Controllers []*snapshot.Watcher
	// Seconds is by Deployment, and then by namespace.
	Seconds map[string]map[string]float64
}

// Compare finds out how live objects differ from wanted ones, by server-side dry runs.
type Compare struct {
	reading
	Items []*Item
}

// Ping asks canaries, and waits for their answers.
type Ping struct {
	writing
	Controllers []*snapshot.Watcher
	Until       time.Time
	// InPassing are asked too, and not waited for. One that is slower than the others counts as not asked.
	InPassing []*snapshot.Watcher
}

// Apply writes objects, none of which costs a shard its pod.
type Apply struct {
	writing
	Items []*Item
}

// Restart is the only action that starts or replaces shards' pods.
type Restart struct {
	writing
	// Items are Deployments to write.
	Items []*Item
	// Kill are pods that would not stop when asked.
	Kill []*Kill
	// Undo: it puts a failed shard back, which is worth doing even if the state cannot be stored.
	Undo bool
}

// Kill is a pod to delete without its grace period.
type Kill struct {
	Pod *corev1.Pod
	Err error
}

// Move gives Flux objects another key.
type Move struct {
	writing
	Label string
	Items []*Relabel
	// Done and Total say how far the run's moves have come.
	Done, Total int
}

// Relabel is one object's move. It holds only if the object is still as it was judged.
type Relabel struct {
	Object *snapshot.Object
	// Key is "" for no key, which is the parent's.
	Key string

	// Stored is the object afterwards, moved or not, and nil if it is gone.
	Stored *snapshot.Object
	// Conflict: it had changed, and was left alone.
	Conflict bool
	Err      error
}

// Delete removes the very object that was seen, and waits until it has gone.
type Delete struct {
	writing
	Resource *snapshot.Resource
	Until    time.Time
	Err      error
}

// DeleteLeases removes those of the named Leases that exist. A failure is only logged.
type DeleteLeases struct {
	writing
	Names []string
	// HeldBy, if set, spares a Lease that none of these pods holds.
	HeldBy []string
}

// Disown gives an object up, and leaves it running.
type Disown struct {
	writing
	Resource *snapshot.Resource
	// Heir is the policy that takes it over, if one does.
	Heir string
	Err  error
}

// Item is one object that should be as wanted.
type Item struct {
	Want manifest.Manifest
	// Former is a shard's last good spec, if it has one.
	Former *appsv1.Deployment
	// Env is the denylist of a shard's Deployment.
	Env policy.Env
	// Adopt: the live object is someone else's, and may be taken.
	Adopt bool
	// InSync is the fingerprint that the object had when it was last right. The
	// executor replaces it when it sees or makes the object right.
	InSync string

	Difference
	Err error
}

// Difference is how a live object differs from the wanted one.
type Difference struct {
	Missing, Differs bool
	// Restarts: undoing it replaces the pod.
	Restarts bool
	// AsFormer: it is just as it was when Former was written.
	AsFormer  bool
	ChangedBy []Edit
	// Diff is a unified diff, with secrets masked. Only a preview makes one.
	Diff string
}

// Any reports whether there is something to write.
func (d Difference) Any() bool { return d.Missing || d.Differs }

// Edit is what one field manager wrote that shardgen would undo.
type Edit struct {
	Manager string
	Time    time.Time
	Fields  []string
}
