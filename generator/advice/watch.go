package advice

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// Watch is all that was seen of a Flux.
type Watch struct {
	Length time.Duration
	// End is when the Objects were listed, which is shortly before the last reading.
	End     time.Time
	Fleet   *health.Fleet
	Objects []*flux.Object
	// Unlisted holds the controllers whose objects could not all be read.
	Unlisted map[string]bool
	TenantOf func(*flux.Object) string
	// Policy is the one that shardgen runs, if that is known.
	Policy *policy.Policy

	meters map[string]*Meter
	chains []chain
	// building holds, for each sample, the Kustomizations that were being built.
	building [][]*flux.Object
}

// Sample notes what the objects were waiting for at one moment of the watch.
func (w *Watch) Sample(objects []*flux.Object) {
	w.chains = append(w.chains, findChains(objects)...)
	w.building = append(w.building, slices.DeleteFunc(slices.Clone(objects), func(o *flux.Object) bool { return !o.Building }))
}

// Controllers returns those that reconcile Flux's objects, and are meant to run.
func (w *Watch) Controllers() (all []*health.Controller) {
	for _, name := range flux.Names() {
		all = append(all, w.Fleet.Instances(name)...)
	}
	return slices.DeleteFunc(all, func(c *health.Controller) bool { return !c.Deployment.Running() })
}

// Meter returns a controller's.
func (w *Watch) Meter(c *health.Controller) *Meter {
	if w.meters == nil {
		w.meters = map[string]*Meter{}
	}
	id := c.Deployment.Namespace + "/" + c.ID()
	w.meters[id] = cmp.Or(w.meters[id], &Meter{})
	return w.meters[id]
}

// Findings measures and judges each controller.
func (w *Watch) Findings() (findings []Finding) {
	for _, c := range w.Controllers() {
		d := c.Deployment
		f := Finding{Controller: c.Name, Namespace: d.Namespace, Deployment: d.Name, Key: keyOf(d), Measurements: w.measure(c)}
		f.Advice = Judge(f.Measurements)
		for i := range f.Advice {
			w.prescribe(&f.Advice[i], c)
		}
		findings = append(findings, f)
	}
	return findings
}

// keyOf returns the key of a shard of any of shardgen's policies, and otherwise "".
func keyOf(d *health.Deployment) string {
	if !owner.Owns(d.Labels[owner.PolicyLabel], d) {
		return ""
	}
	return d.Labels[owner.KeyLabel]
}

func (w *Watch) measure(c *health.Controller) Measurements {
	limits := limitsOf(c)
	m := Measurements{Killed: w.lastKill(c), Heaviest: []Share{}}
	m.CPU.Limit = float64(limits.Cpu().MilliValue()) / 1000
	m.Memory.Limit = float64(limits.Memory().Value())

	meter := w.Meter(c)
	if meter.peak > 0 {
		m.Memory.Used = new(meter.peak)
	}
	if meter.covers(w.Length) {
		m.CPU.Used = new(meter.cores())
		m.Queue = meter.slowest(flux.Get(c.Name).Kinds)
	}
	if w.Unlisted[c.Name] {
		return m
	}
	served := slices.DeleteFunc(slices.Clone(w.Objects), func(o *flux.Object) bool { return !c.Serves(o) })
	m.Work = w.count(c, served)
	m.Dependencies = dependencies(c, w.chains)
	if m.Queue != nil {
		seconds := w.workerTime(c, served, m.Queue.Kind)
		m.Work.Neighbours = max(len(seconds)-1, 0)
		m.Heaviest = heaviest(seconds, m.Queue.Busy*meter.seconds())
	}
	return m
}

// limitsOf prefers the pod's, which a LimitRange or an autoscaler may have set.
func limitsOf(c *health.Controller) corev1.ResourceList {
	if pod := c.Deployment.Pod.Current; pod != nil {
		if container := flux.Container(&pod.Spec, c.Name); container != nil {
			return container.Resources.Limits
		}
	}
	return c.Container.Resources.Limits
}

// lastKill leaves out pods on an earlier spec, whose limit may have been raised since.
func (w *Watch) lastKill(c *health.Controller) time.Time {
	const lately = 24 * time.Hour
	pod := c.Deployment.Pod.Current
	if pod == nil {
		return time.Time{}
	}
	for _, status := range pod.Status.ContainerStatuses {
		exit := c.Deployment.Pod.MemoryKill(status)
		if status.Name == c.Container.Name && exit != nil && w.End.Sub(exit.FinishedAt.Time) < lately {
			return exit.FinishedAt.Time
		}
	}
	return time.Time{}
}

func (w *Watch) count(c *health.Controller, served []*flux.Object) *Work {
	work := &Work{Objects: len(served), Building: w.usuallyBuilding(c)}
	tenants := map[string]bool{}
	for _, o := range served {
		tenants[w.TenantOf(o)] = true
		if c.WorksOn(o, w.End) {
			work.InFlight++
		}
	}
	work.Tenants = len(tenants)
	return work
}

// usuallyBuilding is the median of the samples, since every commit sets off many builds for a moment.
func (w *Watch) usuallyBuilding(c *health.Controller) int {
	counts := make([]int, max(len(w.building), 1))
	for i, objects := range w.building {
		for _, o := range objects {
			if c.WorksOn(o, w.End) {
				counts[i]++
			}
		}
	}
	slices.Sort(counts)
	return counts[(len(counts)-1)/2]
}

// workerTime has an entry for each tenant that had a worker during the watch, or is due one.
func (w *Watch) workerTime(c *health.Controller, served []*flux.Object, kind string) map[string]float64 {
	meter := w.Meter(c)
	byTenant := map[string]float64{}
	for _, o := range served {
		if o.Kind != kind {
			continue
		}
		seconds := max(meter.last().Objects[o.Ref]-meter.readings[0].Objects[o.Ref], 0)
		// The metrics count a reconcile only once it has ended.
		if c.WorksOn(o, w.End) {
			seconds += max(meter.last().At.Sub(o.Heartbeat).Seconds(), 0)
		}
		if seconds > 0 || due(o, w.End) {
			// One that began before the watch is counted whole, and an object has one worker at most.
			byTenant[w.TenantOf(o)] += min(seconds, meter.seconds())
		}
	}
	return byTenant
}

func due(o *flux.Object, now time.Time) bool {
	return !o.Suspended && !o.Static && (!o.Observed || o.MissedBeat(now, 0))
}

// heaviest gives shares of all the time that was worked, of which the objects may not account for some.
func heaviest(seconds map[string]float64, worked float64) []Share {
	const few = 3
	var accounted float64
	for _, s := range seconds {
		accounted += s
	}
	tenants := slices.SortedFunc(maps.Keys(seconds), func(a, b string) int { return cmp.Or(cmp.Compare(seconds[b], seconds[a]), cmp.Compare(a, b)) })
	shares := []Share{}
	for _, tenant := range tenants[:min(len(tenants), few)] {
		if seconds[tenant] > 0 {
			shares = append(shares, Share{tenant, seconds[tenant] / max(accounted, worked)})
		}
	}
	return shares
}
