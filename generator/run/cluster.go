package run

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/drift"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Cluster is a run's only way to the cluster and the clock. The live cluster,
// the preview and the simulation each implement it.
//
// The failure of a write concerns its object alone. Whatever must end the run, such as
// a lost Lease, cancels the run's context.
type Cluster interface {
	Now() time.Time
	// Fleet returns the controllers as last seen. The calls below keep it up to date.
	Fleet() *health.Fleet
	// Observe reads the whole fleet afresh, and Refresh only the namespace's Deployments and pods.
	Observe(ctx context.Context) error
	Refresh(ctx context.Context) error
	// Pause lets a moment of a wait pass, and then refreshes.
	Pause(ctx context.Context, wait Wait) error

	// Objects lists Flux objects, but for canaries. After an error nothing is known: not that there are none.
	Objects(ctx context.Context, query Query) ([]*flux.Object, error)
	// NamespaceLabels returns those of the named labels that each namespace has.
	NamespaceLabels(ctx context.Context, names []string) (map[string]map[string]string, error)
	// Explain adds to the cause of a pod's fault what its events and its log say. It masks the values that env denies.
	Explain(ctx context.Context, pod health.Pod, env policy.Env) string
	// WorkerTime starts to read controllers' own counts, and returns the function that waits for them.
	WorkerTime(ctx context.Context, controllers []*health.Controller) func() WorkerSeconds
	// Fetch asks for an object's artifact at the address that a controller advertises.
	Fetch(ctx context.Context, from *health.Controller, o *flux.Object) error
	// Compare finds out, by server-side dry runs, how live objects differ from wanted ones.
	Compare(ctx context.Context, wants []Want) []Comparison

	// Save keeps the state for later runs.
	Save(ctx context.Context, st *state.State) error
	Writer
}

// Writer is the calls that change the cluster.
type Writer interface {
	// Ping asks canaries, and leaves a result for each in the fleet.
	Ping(ctx context.Context, controllers []*health.Controller, until time.Time) error
	// Apply makes objects as wanted.
	Apply(ctx context.Context, wants []Want) []Applied
	// Kill deletes a pod without its grace period or, if that has been done before, without waiting for the kubelet.
	Kill(ctx context.Context, pod *corev1.Pod) error
	// Relabel gives objects another key, each only if it is still as it was seen.
	Relabel(ctx context.Context, label string, relabels []Relabel) []Relabelled
	// Request asks the controllers of objects to reconcile them now.
	Request(ctx context.Context, objects []*flux.Object, request string) []error
	// Delete removes the very object that was seen, and waits until it has gone.
	Delete(ctx context.Context, resource *health.Resource, until time.Time) error
	// DeleteLease removes a Lease if it is there and, given a pod's name, only if that pod holds it.
	DeleteLease(ctx context.Context, name, heldBy string) error
	// Disown leaves an object running, and gives it to another policy or, with "", to none.
	Disown(ctx context.Context, resource *health.Resource, heir string) error
}

var (
	// ErrNoRight marks a refusal that is RBAC's, and not admission's.
	ErrNoRight = errors.New("RBAC does not allow it")
	// ErrPassing marks a failure that is no refusal: the server was at fault, overloaded or out of reach.
	ErrPassing = errors.New("it may pass")
)

// WithRemedy adds to a refusal that is RBAC's the component that has the right.
func WithRemedy(err error, component string) error {
	if errors.Is(err, ErrNoRight) {
		return fmt.Errorf("%w; in the cluster, %s needs components/%[2]s in the overlay's kustomization.yaml", err, component)
	}
	return err
}

// WorkerSeconds is the time spent on each object, by Deployment. A controller that cannot be reached is left out.
type WorkerSeconds map[string]map[flux.Ref]float64

// Wait is something that a run waits for.
type Wait struct {
	// Why ends the sentence "waiting for".
	Why   string
	Until time.Time
	// Up names the shards that are to come up, and Done the objects that are to
	// finish. A preview takes it that they do.
	Up, Done []string
	// Every is the longest that one pause may take, where a second would be too long.
	Every time.Duration
}

// Query asks for the objects of some kinds that match a label selector.
type Query struct {
	Kinds    []flux.Kind
	Selector string
	// Namespace is "" for all.
	Namespace string
}

// Want is one object as it should be.
type Want struct {
	manifest.Manifest
	// InSync is the fingerprint that the object had when it was last right.
	InSync string
	// Adopt allows the live object to be someone else's.
	Adopt bool

	// Former is a shard's last good spec, and Env its denylist.
	Former *appsv1.Deployment
	Env    policy.Env
	// Rescue puts back a shard that has failed, which is worth doing even if the state cannot be saved.
	Rescue bool
}

// Comparison is how a live object differs from the wanted one.
type Comparison struct {
	Missing, Differs bool
	// Restarts is true if undoing the difference replaces the pod.
	Restarts bool
	// AsFormer is true if it is just as it was when Former was written.
	AsFormer  bool
	ChangedBy []drift.Edit
	// Diff is a unified diff, with secrets masked. Only a preview makes one.
	Diff string
	// InSync fingerprints an object that is right.
	InSync string
	// Err says why the API server would not take the wanted object.
	Err error
}

// Any reports whether there is something to write.
func (c Comparison) Any() bool { return c.Missing || c.Differs }

// Applied is what came of writing an object.
type Applied struct {
	// InSync fingerprints it as it was stored, unless someone else's edit came between.
	InSync string
	Err    error
}

// Relabel is one object's move. The key "" is the parent's.
type Relabel struct {
	Object *flux.Object
	Key    string
	// Request, if set, also asks its new controller to reconcile it, whatever that remembers of it.
	Request string
}

// Relabelled is what came of a move.
type Relabelled struct {
	// Stored is the object afterwards, moved or not, and nil if it has gone.
	Stored *flux.Object
	// Conflict is true if it had changed, and was left alone.
	Conflict bool
	Err      error
}
