package flux

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// Object is the little that shardgen keeps of a Flux object.
type Object struct {
	Ref
	// Controller is the name of the controller for its kind.
	Controller      string
	ResourceVersion string
	Labels          map[string]string
	Writers         []Writer
	// Unreadable says what is wrong with it, if not all of it could be read.
	Unreadable string

	// Changed is when its spec was last written, or its deletion began.
	Changed time.Time
	// Observed is true once a controller has seen that change.
	Observed bool
	// Heartbeat is when its controller last wrote its status, if ever.
	Heartbeat time.Time
	// Beats is true of the kinds that write their status on every reconcile, idle ones too.
	Beats    bool
	Interval time.Duration
	// RetryInterval is how long a Kustomization waits after a failure.
	RetryInterval time.Duration
	// Timeout is the longest that one step of a reconcile may take. 0 stands for DefaultTimeout.
	Timeout time.Duration

	Ready bool
	// Waiting is the reason why it is Stalled or not Ready, if it is. Message is what its controller says of that.
	Waiting, Message string
	// InFlight is true while a reconcile holds a worker.
	InFlight bool
	// Building is true of a Kustomization in flight that is being built, or waits for its turn to be.
	Building bool
	// Fetching is true while it is in flight, and has yet to show that it has its artifact.
	Fetching bool
	// Unfinished is true of a reconcile that began and left no word of its end, even one that leaves Ready false meanwhile.
	Unfinished bool
	Deleting   bool
	Stake      Stake
	Suspended  bool
	// Static objects have no controller, as with an OCI HelmRepository.
	Static bool
	// Artifact is the URL of its artifact, if it has one.
	Artifact string
	// Stored is true if its controller keeps an artifact or tags for it.
	Stored bool
	// Handled is the last request to reconcile it that its controller has answered.
	Handled string
	// TargetNamespace is where its work lands, if it says.
	TargetNamespace string
	// Remote is true if its work lands in another cluster.
	Remote bool

	// Needs are the objects that must have its key. Reads are sources that need not.
	Needs, Reads []Ref
	DependsOn    []Ref
}

// DefaultTimeout is that of a HelmRelease that sets none.
const DefaultTimeout = 5 * time.Minute

// Stake is what would be lost if an object were taken from its controller now.
type Stake int

// The stakes, from the lowest.
const (
	// Nothing is at stake in an idle object, or in a wait for health checks.
	Nothing Stake = iota
	// Reconcile is work that a restart only repeats, and that two controllers would do at once after a move.
	// It covers a release that retries without bound, and has failed three times.
	Reconcile
	// HelmAction is work that a restart cancels. An install is then redone as an upgrade, without its hooks.
	HelmAction
)

// Writer is a field manager that wrote one of an object's labels.
type Writer struct{ Label, Manager string }

// Ref identifies a Flux object.
type Ref struct{ Kind, Namespace, Name string }

func (r Ref) String() string { return r.Kind + "/" + r.Namespace + "/" + r.Name }

// AppliedBy returns the Kustomization and the HelmRelease that an object's labels say applied it.
func AppliedBy(objectLabels map[string]string) (refs []Ref) {
	for _, kind := range []Kind{Kustomization, HelmRelease} {
		if name := objectLabels[kind.Group+"/name"]; name != "" {
			refs = append(refs, Ref{kind.Kind, objectLabels[kind.Group+"/namespace"], name})
		}
	}
	return refs
}

// LabelsWithKey returns a copy of the object's labels that has a key or, for "", none.
func (o *Object) LabelsWithKey(label, key string) labels.Set {
	set := labels.Merge(o.Labels, labels.Set{label: key})
	if key == "" {
		delete(set, label)
	}
	return set
}

// ArtifactHost returns the first label of its artifact's host, which names the Service that has it.
func (o *Object) ArtifactHost() string {
	name, _, _ := strings.Cut(ParseAddress(o.Artifact).Host, ".")
	return name
}

// MissedBeat reports whether an object that works has gone unreconciled for its interval, and some more.
func (o *Object) MissedBeat(now time.Time, slack time.Duration) bool {
	return o.Beats && o.Waiting == "" && o.Interval > 0 && now.Sub(o.Heartbeat) > o.Interval+slack
}

// Unfetched reports whether an object's controller has given up on reaching its artifact. A fetch that
// cannot connect is retried inside the reconcile for minutes first, whereas a 404 ends it at once.
func (o *Object) Unfetched() bool {
	return o.Waiting == artifactFailed && strings.Contains(o.Message, "giving up after")
}

// ChecksHealth reports whether a Kustomization has applied, and holds its worker only to wait on health checks.
func (o *Object) ChecksHealth() bool {
	return o.Kind == Kustomization.Kind && o.InFlight && o.Stake == Nothing
}

// ParseRef reads what [Ref.String] writes.
func ParseRef(text string) (r Ref) {
	r.Kind, text, _ = strings.Cut(text, "/")
	r.Namespace, r.Name, _ = strings.Cut(text, "/")
	return r
}
