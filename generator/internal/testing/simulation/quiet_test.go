package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// quieten ends all faults but, perhaps, one tenant's refusal, merges a sound
// policy, and expects the cluster to reach it and then be left alone.
func (h *history) quieten() {
	h.calm, h.full, h.blind = true, false, false
	if !slices.Contains(tenants, h.refused) {
		h.refused = ""
	}
	h.revision.flaw, h.revision.setting = none, h.revision.setting+10
	h.selectInParent("!" + keyLabel)
	for _, d := range h.deployments {
		if d.paused, d.seen = false, nil; d.fault != none || d.pod != nil && d.pod.fault == outOfMemory {
			d.fault = none
			h.replacePod(d)
		}
	}
	for _, o := range h.objects {
		o.finish, o.needs = h.now, 0
		if o.faulty && o.Kind == flux.HelmRepository.Kind {
			o.faulty = false
			o.ask("mended")
		}
	}
	// A shard that the policy has dropped keeps its own spec. If that crashes, its suspects wait for a person to mend them.
	for _, o := range h.objects {
		if d := h.deployment(o.Controller + "-" + o.key()); d != nil && slices.Contains(argsOf(d.spec), faultFlag+"="+string(crashing)) {
			o.InFlight, o.Unfinished, o.Stake = false, false, flux.Nothing
		}
	}
	// Releases may have been born on an intake key that no run got as far as learning of.
	if h.stored == nil || h.stored.Lookup("helm-controller-"+intakeKey).Good == nil {
		h.revision.intake = h.hasIntake()
	}
	h.trace("quiet: %+v, refused %q", h.revision, h.refused)

	const patience = 6
	var writes int
	var err error
	for range patience {
		h.pass(61 * time.Minute)
		if writes, err = h.run(0, 20*time.Minute, true, false); writes == 0 {
			break
		}
	}
	// A run keeps asking for a tenant that is refused, and that tenant may keep a shard.
	if h.refused != "" {
		h.expectPlaced(isolation)
		return
	}
	if writes > 0 || err != nil {
		h.fail(converges, "after %d runs, one makes %d writes and ends with: %v", patience, writes, err)
	}
	h.expectPlaced(converges)
	for _, d := range h.deployments {
		if d.isShard() && !h.wanted[d.name()] {
			h.fail(converges, "%s is still there", d.name())
		}
	}
	h.expectNewcomerServed()
}

// expectNewcomerServed adds a release, which has to work before any run has seen it.
func (h *history) expectNewcomerServed() {
	release, chart := h.addRelease()
	repository := h.object(chart.Needs[0])
	for _, o := range []*object{release, chart, repository} {
		if len(h.servers(o)) != 1 || chart.key() != repository.key() {
			h.fail(neverWaits, "%s is born on %q, and its repository is on %q", o.Ref, o.key(), repository.key())
		}
	}
	if h.revision.admission && h.revision.places(release) && release.key() == "" {
		h.fail(neverWaits, "%s is born on the parent", release.Ref)
	}
}

func (h *history) expectPlaced(broken rule) {
	for _, spec := range h.wantedSpecs {
		setting, _ := argsOf(spec).Get("--setting")
		if d := h.deployment(spec.Name); d == nil || !d.works() || !slices.Contains(argsOf(d.spec), "--setting="+setting) {
			h.fail(broken, "%s does not work on the revision", spec.Name)
		}
	}
	for _, o := range h.objects {
		if o.tenant() == h.refused {
			continue
		}
		if servers := h.servers(o); len(servers) != 1 {
			h.fail(oneController, "%s has %d controllers", o.Ref, len(servers))
		}
		if len(o.Needs) > 0 && h.object(o.Needs[0]).key() != o.key() {
			h.fail(oneController, "%s is apart from its repository", o.Ref)
		}
		switch key := h.stored.Tenants[o.tenant()]; {
		case h.revision.places(o) && (o.key() != key || !h.wanted[o.Controller+"-"+key]):
			h.fail(broken, "%s is on %q, and its tenant on %q", o.Ref, o.key(), key)
		case !h.revision.places(o) && o.key() != "":
			h.fail(broken, "%s is left on %q", o.Ref, o.key())
		}
	}
	if h.revision.intake && h.deployment("helm-controller-"+intakeKey) == nil {
		h.fail(broken, "no shard watches the intake key")
	}
}

// expectNoBlame merges a harmless revision beside a release that flaps, which must hold nothing and fail no run.
func (h *history) expectNoBlame() {
	o := h.anyRelease()
	if h.refused != "" || len(h.broken) > 0 || o == nil || !h.chance(2) {
		return
	}
	o.flaps = true
	h.revision.setting++
	h.trace("%s flaps: %+v", o.Ref, h.revision)
	if _, err := h.run(0, 20*time.Minute, true, false); err != nil {
		h.fail(noFalsePage, "a run ends with: %v", err)
	}
	o.flaps = false
	o.ask("steady")
	h.pass(time.Minute)
}

// keepBusy changes the policy of a sound fleet on which installs never stop, and a tenant has
// broken a release. No run may fail. Where the releases can leave a shard, each gets its change.
func (h *history) keepBusy() {
	releases := slices.DeleteFunc(slices.Clone(h.objects), func(o *object) bool { return o.Kind != flux.HelmRelease.Kind })
	if h.refused != "" || len(h.broken) > 0 || len(releases) == 0 || !h.chance(3) {
		return
	}
	releases[0].faulty = true
	h.revision.setting++
	if h.revision.intake && h.revision.shards != "auto" && h.chance(2) {
		h.stream = &stream{key: intakeKey}
		h.pass(time.Minute)
	}
	h.trace("busy: %+v, stream %t", h.revision, h.stream != nil)
	const runs = 4
	for range runs {
		// Each is idle only for a moment in each run, and never while a restart waits for its shard.
		for _, o := range releases[1:] {
			h.takeOff(o, 70*time.Second)
		}
		if _, err := h.run(0, 20*time.Minute, true, false); err != nil {
			h.fail(noFalsePage, "a run ends with: %v", err)
		}
		h.pass(5 * time.Minute)
	}
	for _, d := range h.deployments {
		cordoned := h.wanted["helm-controller-shard0"] && h.wanted["helm-controller-shard1"] || h.revision.all || d.spec.Labels[owner.KeyLabel] == intakeKey
		cordoned = cordoned && h.revision.placed && (!h.revision.pinned || d.spec.Labels[owner.KeyLabel] != h.revision.firstKey())
		pending := !slices.Contains(argsOf(d.spec), fmt.Sprint("--setting=", h.revision.setting))
		if d.isShard() && cordoned && pending {
			h.fail(converges, "%s has not had its change in %d runs", d.name(), runs)
		}
	}
}
