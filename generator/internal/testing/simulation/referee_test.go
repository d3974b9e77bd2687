package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// rule is one of those that every run keeps.
type rule string

const (
	oneDown       rule = "1: at most one working shard is taken down"
	evidence      rule = "2: nothing is deleted or shrunk without evidence"
	inFlight      rule = "3: no Helm action is cancelled, and no work moved, while its shard works"
	shownToWork   rule = "4: work goes only to a shard that has shown that it works"
	oneController rule = "5: every object has one controller, and shares the keys that it must"
	isolation     rule = "6: a fault stops nothing that does not depend on it"
	neverWaits    rule = "7: no new object waits for a run"
	keepsArtifact rule = "no move costs an artifact"
	noFalsePage   rule = "8: waiting, and a tenant's own fault, fail no run"
	served        rule = "9: no object stays on a key that cannot serve it while another controller can"
	upkeep        rule = "10: no input turns upkeep off"
	onlyApplied   rule = "11: shards take only what Flux has applied"
	converges     rule = "a quiet cluster converges"
)

// referee judges by the world's truth, and not by what the run believes.
type referee struct {
	*world
	sabotage sabotage
	// broken holds the first breach of each rule.
	broken map[rule]string

	revision revision
	// applied holds the settings of the revisions that Flux has applied.
	applied map[int]bool
	// idleTimeout is the deadline that this history's user has set, if any.
	idleTimeout time.Duration
	// wanted names the shards of the current policy.
	wanted      map[string]bool
	wantedSpecs []*appsv1.Deployment
	// takenDown holds the working shards that shardgen restarted, until they work again.
	takenDown map[string]bool
	// wedged holds the pods whose every worker was stuck past its timeouts at their last ping in this run.
	wedged map[types.UID]bool
	// shown holds the pods that have answered, or were too busy to, in this run. moved holds this run's moves.
	shown map[types.UID]bool
	moved map[flux.Ref]bool
}

func (r *referee) fail(broken rule, format string, args ...any) {
	if r.broken[broken] == "" {
		r.broken[broken] = fmt.Sprintf(format, args...)
		r.trace("BROKEN %s: %s", broken, r.broken[broken])
	}
}

func (r *referee) storing(st *state.State) {
	if r.blind && r.stored != nil && st.Count > 0 && st.Count < r.stored.Count {
		r.fail(evidence, "the fleet shrank to %d while its objects were out of sight", st.Count)
	}
}

func (r *referee) writing(want manifest.Manifest) {
	spec, isShard := want.(*appsv1.Deployment)
	d := r.deployment(want.GetName())
	if !isShard {
		return
	}
	if setting, _ := argsOf(spec).Get("--setting"); !r.applied[int(must(strconv.ParseInt(setting, 10, 0)))] {
		r.fail(onlyApplied, "%s is given the setting %s", spec.Name, setting)
	}
	if *spec.Spec.Replicas > 0 && spec.Labels[owner.ControllerLabel] == flux.HelmController && r.contested() {
		r.fail(oneController, "%s is started beside a parent that serves its key", spec.Name)
	}
	switch {
	case d == nil:
	case d.paused:
		r.fail(isolation, "%s is written while it is paused", d.name())
	case *spec.Spec.Replicas == 0:
		r.stopping(d)
	default:
		r.restarting(d)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// contested reports whether the helm parent has lost its selector.
func (w *world) contested() bool { return w.deployment(flux.HelmController).Selector.Empty() }

// killing takes no working shard down if the shard has been seen to be unable to do real work.
func (r *referee) killing(d *deployment) {
	if r.stored.Lookup(d.name()).Fitness.Unfit.Cause == "" {
		r.restarting(d)
	} else {
		r.stopping(d)
	}
}

func (r *referee) restarting(d *deployment) {
	if !d.works() {
		return
	}
	r.forgetRecovered()
	if len(r.takenDown) > 0 {
		r.fail(oneDown, "%s is restarted while %s is down", d.name(), slices.Collect(maps.Keys(r.takenDown)))
	}
	if !r.wedged[d.pod.uid] {
		r.takenDown[d.name()] = true
	}
	r.stopping(d)
}

func (r *referee) stopping(d *deployment) {
	since := r.stored.Lookup(d.name()).BusySince
	overdue := r.idleTimeout > 0 && !since.IsZero() && r.now.Sub(since) >= r.idleTimeout
	for _, o := range r.objects {
		if d.works() && r.holder(o) == d && o.Stake == flux.HelmAction && !overdue {
			r.fail(inFlight, "%s is restarted with %s in flight", d.name(), o.Ref)
		}
	}
}

// forgetRecovered drops the shards that work again, those that no longer matter, and those that an object would kill on any spec.
func (r *referee) forgetRecovered() {
	maps.DeleteFunc(r.takenDown, func(name string, _ bool) bool {
		d := r.deployment(name)
		killed := d != nil && d.pod != nil && d.pod.fault == outOfMemory
		return d == nil || d.works() || d.paused || killed || d.controller == flux.HelmController && r.contested() || !r.wanted[name] && !slices.ContainsFunc(r.objects, d.serves)
	})
}

func (r *referee) pinged(d *deployment, ping health.Ping) {
	if ping.Verdict.Works() {
		r.shown[d.pod.uid] = true
	}
	r.wedged[d.pod.uid] = ping.Verdict == health.Silent
	// One that is Ready, and cannot be asked or has an excuse, is as good as working to anyone outside it.
	if ping.Verdict != health.Silent {
		delete(r.takenDown, d.name())
	}
}

func (r *referee) moving(o *object, key string) {
	if holder := r.holder(o); holder != nil && o.Stake != flux.Nothing {
		r.fail(inFlight, "%s is moved in flight on %s", o.Ref, holder.name())
	}
	served := slices.ContainsFunc(r.servers(o), func(d *deployment) bool { return d.works() && d.pod.uid == o.storedBy })
	if o.faulty && served && !r.moved[o.Ref] {
		r.fail(keepsArtifact, "%s is moved, and cannot be fetched", o.Ref)
	}
	r.moved[o.Ref] = true
	followsItsRepository := len(o.Needs) > 0 && r.moved[o.Needs[0]] && r.object(o.Needs[0]).key() == key
	to := r.deployment(strings.TrimSuffix(o.Controller+"-"+key, "-"))
	parent := r.deployment(o.Controller)
	switch {
	case followsItsRepository:
	case o.key() == "" && !parent.ready(): // it is sent back, for the parent's sake
	case to == nil || !to.ready() || key != "" && !r.shown[to.pod.uid]:
		r.fail(shownToWork, "%s is moved to %q", o.Ref, key)
	case key != "" && o.Ready && !r.hasWorked[to.name()] && r.stored.Lookup(to.name()).Fitness.Proof != state.Waived && r.pilotOf(to) == nil:
		r.fail(shownToWork, "%s is moved to %s, which has never finished real work", o.Ref, to.name())
	}
	if from := r.deployment(o.Controller + "-" + o.key()); from != nil && to != nil && o.needs > memoryOf(to.spec) && o.InFlight && r.pilotOf(from) != o {
		// A run cannot tell a second killer from a neighbour whose work began after the first crash.
		second := slices.ContainsFunc(r.objects, func(other *object) bool { return other != o && from.serves(other) && other.needs > memoryOf(from.spec) })
		if from.pod != nil && from.pod.fault == outOfMemory && !second && (!r.revision.pinned || o.tenant() != tenants[0]) && r.revision.places(o) {
			r.fail(isolation, "%s has killed %s, and is moved to %s", o.Ref, from.name(), to.name())
		}
	}
	if len(o.Needs) > 0 && r.object(o.Needs[0]).key() != key {
		r.fail(oneController, "%s is moved away from its repository", o.Ref)
	}
}

func (r *referee) pilotOf(d *deployment) *object {
	return r.object(flux.ParseRef(r.stored.Lookup(d.name()).Fitness.Pilot.Object))
}

func (r *referee) deleting(d *deployment) {
	if i := slices.IndexFunc(r.objects, d.serves); i >= 0 {
		r.fail(evidence, "%s is deleted with %s", d.name(), r.objects[i].Ref)
	}
	newborn := func(tenant string) bool {
		o := &object{}
		o.Controller = d.controller
		o.Ref = flux.Ref{Kind: flux.Get(d.controller).Kinds[0].Kind, Namespace: tenant}
		o.setKey(r.births.born(o))
		return d.serves(o) && r.births.chooses(o)
	}
	if r.births.inForce() && slices.ContainsFunc(tenants, newborn) {
		r.fail(oneController, "%s is deleted while admission names it", d.name())
	}
}

// after holds between any two steps.
func (r *referee) after() {
	r.forgetRecovered()
}
