package advice

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// lightShard is the memory that a lightly loaded shard was measured to use.
const lightShard = 80 << 20

// Forecast is what a policy would do.
type Forecast struct {
	// Tenants holds the key that each would get on a first install.
	Tenants map[string]string `json:"tenants,omitempty"`
	Loads   []run.Load        `json:"loads,omitempty"`
	Staying []state.Staying   `json:"staying,omitempty"`

	// NewPods would use about AddedMemory at rest. Their limits sum to AddedLimit, which is 0 if one has none.
	NewPods     int     `json:"newPods"`
	AddedMemory float64 `json:"addedMemory"`
	AddedLimit  float64 `json:"addedLimit,omitempty"`
	// Restarts are the Helm actions that the patch of the parents would cancel now.
	Restarts []string `json:"restarts,omitempty"`
}

// Forecast says what a layout's policy would do. It places no tenant unless it has seen every object.
func (w *Watch) Forecast(layout placement.Layout) *Forecast {
	p := layout.Policy
	f := &Forecast{}
	keys := p.Keys()
	unlisted := slices.ContainsFunc(p.Spec.Controllers, func(c policy.Controller) bool { return w.Unlisted[c.Name] })
	if p.Spec.Placement != nil && !unlisted {
		outlook := placement.Forecast(layout)
		f.Tenants = outlook.Tenants
		f.Loads = outlook.Loads
		f.Staying = outlook.Staying
		keys = nil // with count: auto, only the outlook knows them
		for _, load := range outlook.Loads {
			keys = append(keys, load.Key)
		}
	}

	var limits []float64
	restarted := map[*health.Deployment]bool{}
	for _, c := range p.Spec.Controllers {
		parent := w.Fleet.Parent(c.Name, p.Spec.Shards.KeyLabel, c.Parent)
		if parent == nil {
			continue
		}
		for _, key := range keys {
			if w.Fleet.Deployment(owner.ShardName(c.Name, key)) == nil {
				own := p.Resolve(c.Name, key).Resources.Limits
				limits = append(limits, float64(cmp.Or(own.Memory().Value(), parent.Container.Resources.Limits.Memory().Value())))
			}
		}
		if w.needsPatch(parent, p.Spec.Shards.KeyLabel) && !restarted[parent.Deployment] {
			restarted[parent.Deployment] = true
			f.Restarts = append(f.Restarts, w.helmActions(parent.Deployment)...)
		}
	}
	f.addPods(limits)
	return f
}

// needsPatch reports whether a parent has yet to get the selector or the startup probe that come with its first shard.
func (w *Watch) needsPatch(parent *health.Controller, keyLabel string) bool {
	sharded := slices.ContainsFunc(w.Fleet.Shards(), func(d *health.Deployment) bool { return d.Controller(parent.Name) != nil })
	unkeyed, _ := flux.Example(parent.Selector)
	ignoresKeys := !parent.Selector.Matches(labels.Merge(unkeyed, labels.Set{keyLabel: "any"}))
	lacksProbe := parent.Container.LivenessProbe != nil && parent.Container.StartupProbe == nil
	return !sharded && (!ignoresKeys || lacksProbe)
}

func (f *Forecast) addPods(limits []float64) {
	f.NewPods = len(limits)
	f.AddedMemory = float64(len(limits) * lightShard)
	if slices.Contains(limits, 0) {
		return
	}
	for _, limit := range limits {
		f.AddedLimit += limit
	}
}
