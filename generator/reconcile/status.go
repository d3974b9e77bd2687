package reconcile

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/flux-shardgen/shardgen/generator/cluster"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/rollout"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Status is the health of a policy's shards, and of every Flux object in the cluster.
type Status struct {
	Policy    string `json:"policy"`
	Namespace string `json:"namespace"`
	health.Report
	Held *state.Hold `json:"held,omitempty"`
	// Pending are the shards whose change has been left to a later run.
	Pending []Pending `json:"pending,omitempty"`
	// Waiting is set while runs go on from the state, since their inputs cannot be used yet.
	Waiting state.Waiting `json:"waiting,omitzero"`
	// LastSuccess is when an apply last ended with no fault.
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	// Refused is why the latest run in the cluster refused its policy or bundle, if it did.
	Refused string `json:"refused,omitempty"`
	// Loads is what each key carries.
	Loads []run.Load `json:"loads,omitempty"`
	// Unplaced are the tenants that the last apply could not bring whole to their key.
	Unplaced []state.Unplaced `json:"astray,omitempty"`
	// Staying says how many objects the last apply left on the parent, and why.
	Staying []state.Staying `json:"staying,omitempty"`
	// Locations are those of the objects that the check was asked about.
	Locations []Location `json:"locations,omitempty"`
}

// Pending is a shard that has yet to get its change.
type Pending struct {
	Shard string    `json:"shard"`
	Since time.Time `json:"since"`
	// WaitsFor is the Helm actions that a restart would cancel right now.
	WaitsFor []string `json:"waitsFor,omitempty"`
}

// Check says what a check is about, and how it asks the canaries, which is its only write.
type Check struct {
	Namespace string
	// Policy may be "" if the namespace has only one.
	Policy string
	// Subject chooses the objects to locate, if any.
	Subject Subject
	// PingTimeout is how long each canary may take to answer. With 0, none is asked.
	PingTimeout time.Duration
	// Pings are those of a run that went before. One that has just ended is not sent again.
	Pings map[string]health.Ping
}

// checker is one check in the making.
type checker struct {
	*run.Run
	client   *cluster.Client
	status   *Status
	keyLabel string
	tenancy  plan.Tenancy
	states   map[string]placement.KeyState
	// subject chooses the objects to locate, and located holds them.
	subject Subject
	located []*flux.Object
	// runActive is true while another run holds the Lease.
	runActive bool
}

// Status judges the cluster.
func (c *Cluster) Status(ctx context.Context, check Check) (*Status, error) {
	name, hint, err := c.findPolicy(ctx, check.Namespace, check.Policy)
	if err != nil {
		return nil, err
	}
	var scope cluster.Scope
	if check.PingTimeout > 0 {
		scope.Canaries = flux.Controllers
	}
	// A state that cannot be opened stops applies, which is when a check matters most.
	_, st, unopened := c.client.OpenState(ctx, check.Namespace, name)
	live := cluster.NewLive(c.client, name, check.Namespace, scope, nil, nil, c.log)
	ctx, r := run.New(ctx, live, cmp.Or(st, state.Empty()), run.Options{PingTimeout: check.PingTimeout}, deadline(ctx), c.log)
	if hint != "" {
		r.Result.Warn("%s", hint)
	}
	if unopened != nil {
		r.Result.Warn("%v", unopened)
	}

	k := &checker{Run: r, client: c.client, subject: check.Subject, keyLabel: flux.DefaultKeyLabel}
	k.status = &Status{Policy: name, Namespace: check.Namespace, Held: r.State.Hold, Unplaced: r.State.Placement.Unplaced, Staying: r.State.Placement.Staying}
	k.status.Waiting = r.State.Waiting
	if err := k.ping(ctx, check.Pings); err != nil {
		return nil, err
	}
	if err := k.readLastRuns(ctx); err != nil {
		return nil, err
	}
	// Another run saves a restart before it begins that, so only a state read after the fleet explains all that was seen.
	if k.runActive {
		_, latest, _ := c.client.OpenState(ctx, check.Namespace, name) // the first reading has reported any fault
		r.State = cmp.Or(latest, r.State)
	}
	if err := k.assess(ctx); err != nil {
		return nil, err
	}
	k.status.Notes = slices.Concat(r.Result.Warnings, k.raises(), r.State.Placement.Notes)
	return k.status, nil
}

func (k *checker) ping(ctx context.Context, earlier map[string]health.Ping) error {
	// pingLife is how long the end of a ping speaks for a controller.
	const pingLife = 15 * time.Second
	if err := k.Look(ctx); err != nil {
		return err
	}
	for id, ping := range earlier {
		if k.Now().Sub(ping.Ended) < pingLife && ping.Err == nil {
			k.Fleet.Pings[id] = ping
		}
	}
	unasked := k.Fleet.UnaskedParents()
	for _, d := range k.Fleet.Shards() {
		k.keyLabel = cmp.Or(companion.KeyLabel(d.Deployment), k.keyLabel)
		unasked = append(unasked, k.Fleet.Unasked(d.Name)...)
	}
	return k.Ask(ctx, unasked, k.Left()-k.Reserve())
}

// exitRefused is the exit code of a run whose policy or bundle was refused.
const exitRefused = 3

// readLastRuns reads the Lease, the CronJob, and the pods of shardgen's own Jobs.
// A run that refuses its inputs writes nothing, so its pod is the only record.
func (k *checker) readLastRuns(ctx context.Context) error {
	namespace := k.Fleet.Namespace
	holder, newest, err := k.client.Lease(namespace, k.Fleet.Policy).Read(ctx)
	if err != nil {
		return err
	}
	k.runActive = holder != ""
	k.status.LastSuccess = newest

	if name := k.State.CronJob; name != "" {
		const unwatched = "so nothing runs shardgen: the shards go on serving, but are not checked, healed or upgraded"
		switch cronJob, err := k.client.CronJob(ctx, namespace, name); {
		case err != nil: // it only adds a note
		case cronJob == nil:
			k.Result.Warn(`CronJob/%s/%s has gone, %s; bring the overlay back, or run "shardgen uninstall --hand-back"`,
				namespace, name, unwatched)
		case ptr.Deref(cronJob.Spec.Suspend, false):
			k.Result.Warn("CronJob/%s/%s is suspended, %s", namespace, name, unwatched)
		}
	}
	return k.client.EachRunPod(ctx, namespace, func(pod *corev1.Pod) {
		for _, container := range pod.Status.ContainerStatuses {
			if exit := container.State.Terminated; exit != nil && exit.ExitCode == exitRefused && exit.FinishedAt.After(newest) {
				newest = exit.FinishedAt.Time
				k.status.Refused = strings.TrimSpace(exit.Message)
			}
		}
	})
}

// assess takes in the objects one at a time, so that its memory does not grow with a healthy fleet.
func (k *checker) assess(ctx context.Context) error {
	spec := k.State.Placement.Spec
	k.states = placement.KeyStates(k.Fleet, k.State, k.Now())
	namespaces, err := plan.NamespaceLabels(ctx, k.Run, spec)
	if err != nil {
		k.Result.Warn("each namespace is shown as a tenant of its own: %v", err)
	}
	k.tenancy = plan.NewTenancy(spec, k.Fleet.Namespace, namespaces)

	controllers := k.controllers(ctx)
	shards := k.newShardTally(controllers)
	assessment := health.NewAssessment(controllers, k.keyLabel, k.Now())
	for _, controller := range flux.Controllers {
		for _, kind := range controller.Kinds {
			err := k.client.EachObject(ctx, kind, "", "", func(o *flux.Object) {
				if o.Unreadable != "" {
					k.Result.Warn("%s cannot be read whole: %s", o, o.Unreadable)
				}
				if k.subject.covers(o, k.tenancy) {
					k.located = append(k.located, o)
				}
				shards.add(o)
				assessment.Add(o)
			})
			// Without the right to read CRDs, a kind whose controller runs nowhere is taken not to be installed.
			if err != nil && (!errors.Is(err, cluster.ErrMaybeAbsent) || len(k.Fleet.Instances(controller.Name)) > 0) {
				return err
			}
		}
	}
	k.status.Report = *assessment.Report()
	k.status.Loads = placement.Loads(shards.loads, k.State.Work)
	k.notePending(shards)
	for _, o := range k.located {
		k.status.Locations = append(k.status.Locations, k.locate(o, controllers))
	}
	return nil
}

func (k *checker) notePending(shards *shardTally) {
	for _, c := range shards.all {
		name := c.Deployment.Name
		since := k.State.Lookup(name).PendingSince
		// On a Flux upgrade the parents come first, and a scheduled run follows them.
		if parent := k.Fleet.Parent(c.Name, k.keyLabel, ""); since.IsZero() && parent != nil && parent.Version() != c.Version() {
			if k.State.CronJob == "" {
				k.Result.Warn("version skew: %s shards run %s, and their parent %s runs %s; run apply with the bundle that the parent was installed from",
					c.Name, c.Version(), manifest.Subject(parent.Deployment), parent.Version())
				continue
			}
			since = state.Stamp(cmp.Or(parent.Deployment.Pod.Started, k.Now()))
		}
		if since.IsZero() {
			continue
		}
		k.status.Pending = append(k.status.Pending, Pending{name, since, shards.actions[name]})
		if waited := k.Now().Sub(since); waited >= rollout.Patience {
			k.Result.Warn("the change to %s has been pending for %s; with placement a busy shard is cordoned, and --idle-timeout sets a deadline",
				name, health.Age(waited))
		}
	}
}

// shardTally counts what the policy's shards carry.
type shardTally struct {
	all   []health.Checked
	now   time.Time
	loads run.Tally
	// actions holds the Helm actions on each shard.
	actions map[string][]string
	tenancy plan.Tenancy
}

func (k *checker) newShardTally(controllers []health.Checked) *shardTally {
	t := &shardTally{now: k.Now(), tenancy: k.tenancy, loads: run.Tally{}, actions: map[string][]string{}}
	for _, c := range controllers {
		if c.Key != "" {
			t.all = append(t.all, c)
			t.loads[c.Key] = nil
		}
	}
	return t
}

func (t *shardTally) add(o *flux.Object) {
	if i := slices.IndexFunc(t.all, func(c health.Checked) bool { return c.Serves(o) }); i >= 0 {
		c := t.all[i]
		t.loads.Add(c.Key, t.tenancy.Owner(o), o.Controller)
		t.actions[c.Deployment.Name] = append(t.actions[c.Deployment.Name], c.HelmActions([]*flux.Object{o}, t.now)...)
	}
}
