package simulation

import (
	"reflect"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// expectRelief leaves a history's faults as they are, and has scheduled runs follow each other,
// perhaps with no inputs. By then no object may be left with a shard that cannot serve it.
func (h *history) expectRelief() {
	r := h.revision
	if !r.evacuate || !r.placed || h.refused != "" || h.blind || h.contested() || !h.chance(2) {
		return
	}
	h.calm = true
	h.trace("relief")
	// Runs with no inputs go by the last run that had them.
	if _, _ = h.run(0, 20*time.Minute, true, false); h.stored == nil || !reflect.DeepEqual(h.stored.Placement.Spec, r.inputs().Policy.Spec.Placement) {
		return
	}
	broken := pick(h.world, served, served, upkeep)
	for _, o := range h.objects {
		o.ask("a commit")
	}
	const runs = 6
	for range runs {
		if h.pass(3 * time.Minute); h.stranded() == nil {
			return
		}
		_, _ = h.run(0, 4*time.Minute, true, broken == upkeep)
	}
	if o := h.stranded(); o != nil {
		h.fail(broken, "%s is left on %q", o.Ref, o.key())
	}
}

// stranded returns a release that is on a key that cannot serve it, and that another controller could.
func (h *history) stranded() *object {
	able := func(d *deployment) bool {
		return d != nil && d.works() && d.pod.fault != cutOff && d.controller == flux.HelmController
	}
	hasRefuge := slices.ContainsFunc(h.deployments, func(d *deployment) bool {
		record := h.stored.Lookup(d.name())
		open := record.Phase == state.Stable && !record.Draining && record.BusySince.IsZero() && record.Fitness.Unfit.Cause == ""
		return able(d) && d.isShard() && d.pod.fault == none && !d.paused && open && record.Fitness.Proof != "" && h.wanted[d.name()] && d.name() != "helm-controller-"+intakeKey
	})
	if h.revision.all && able(h.deployment(flux.HelmController)) && len(h.stored.Placement.Overloaded) == 0 {
		hasRefuge = true
	}
	for _, o := range h.objects {
		d := h.deployment(o.Controller + "-" + o.key())
		if !hasRefuge || o.Kind != flux.HelmRelease.Kind || o.key() == "" || able(d) || !h.revision.places(o) {
			continue
		}
		// Under objects: keyed, a key that the policy has never had is someone else's.
		foreign := d == nil && !h.revision.all && h.stored.Lookup(o.Controller+"-"+o.key()).Good == nil
		suspect := d != nil && h.hasCrashed[d.name()] && slices.ContainsFunc(h.objects, func(other *object) bool {
			return other.InFlight && d.serves(other) && (other == o || other.tenant() == o.tenant() && !o.Observed)
		})
		if !foreign && !suspect && (d == nil || !d.paused && h.holder(o) == nil) {
			return o
		}
	}
	return nil
}
