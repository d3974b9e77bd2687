package advice

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/policies"
)

// FirstInstall returns the policy that the findings call for, if shardgen runs none yet, and the command that installs it.
func (w *Watch) FirstInstall(findings []Finding) (text, command string) {
	var advised []string
	for _, f := range findings {
		if f.Advises(Shard) {
			advised = append(advised, f.Controller)
		}
	}
	if len(w.Fleet.Shards()) > 0 || len(advised) == 0 {
		return "", ""
	}
	command = "shardgen bootstrap CLUSTER_DIR --policy policy.yaml --image IMAGE"
	var parents []*corev1.PodSpec
	for _, c := range w.Controllers() {
		parents = append(parents, &c.Deployment.Spec.Template.Spec)
		if d := c.Deployment; fromChart(d) || fromTimoni(d) || len(d.Controllers) > 1 {
			command = "shardgen init shardgen --policy policy.yaml --bundle cluster:live/" + d.Namespace + " --image IMAGE"
		}
	}
	return policies.DefaultFor(parents, advised...), command
}

// fields is the part of a policy's spec that a cure may set.
type fields struct {
	Shards      *policy.Shards      `json:"shards,omitempty"`
	Controllers []policy.Controller `json:"controllers,omitempty"`
	Placement   *policy.Placement   `json:"placement,omitempty"`
}

func (a *Advice) setFields(f fields) {
	text, _ := yaml.Marshal(map[string]fields{"spec": f}) // a policy's types always marshal
	a.Where = "Merge this into shardgen's policy, keeping the settings that you have"
	a.Fields = string(text)
}

// controllersWith lists every sharded controller, since a policy that had no list would otherwise lose helm-controller.
func (w *Watch) controllersWith(changed policy.Controller) []policy.Controller {
	list := []policy.Controller{changed}
	for _, c := range w.Controllers() {
		if keyOf(c.Deployment) != "" && !slices.ContainsFunc(list, func(listed policy.Controller) bool { return listed.Name == c.Name }) {
			list = append(list, policy.Controller{Name: c.Name})
		}
	}
	return list
}

// prescribeSetting overrides one shard if the policy may name its key, and otherwise sets all shards of the controller.
// A chain of dependencies crosses shards, so its cure is always for all.
func (w *Watch) prescribeSetting(a *Advice, c *health.Controller) {
	var settings policy.Settings
	switch a.Action {
	case Workers:
		settings.Concurrent = new(int32(a.To.Value()))
	case Requeue:
		settings.Args = []string{a.flag()}
	default:
		settings.Resources.Limits = corev1.ResourceList{corev1.ResourceName(a.Action): *a.To}
	}
	changed := policy.Controller{Name: c.Name, Settings: settings}
	if key := keyOf(c.Deployment); a.Action != Requeue && slices.Contains(w.policyKeys(), key) {
		changed = policy.Controller{Name: c.Name, Overrides: map[string]policy.Settings{key: settings}}
	}
	a.setFields(fields{Controllers: w.controllersWith(changed)})
}

// policyKeys returns those that may have an override. The intake key and draining ones may not.
func (w *Watch) policyKeys() []string {
	switch {
	case w.Policy == nil:
		return nil
	case w.Policy.IsAuto():
		return policy.NumberedKeys(w.Policy.Spec.Shards.Auto.Max)
	}
	return w.Policy.Keys()
}

// prescribeShard adds what the running policy lacks: the controller, placement, or one more key.
func (w *Watch) prescribeShard(a *Advice, c *health.Controller) {
	if w.Policy == nil {
		a.Where = "Run this again with --policy, to see what to add to the policy that shardgen runs"
		return
	}
	var f fields
	if _, listed := w.Policy.Controller(c.Name); !listed {
		f.Controllers = w.controllersWith(policy.Controller{Name: c.Name})
	}
	if keyOf(c.Deployment) != "" {
		f.Shards = w.oneMoreKey(c.Name)
	}
	if w.Policy.Spec.Placement == nil || f.Shards == nil && !w.Policy.Spec.Placement.PlacesAll() {
		f.Placement = &policy.Placement{Objects: "all"}
	}
	if f.Shards == nil && f.Controllers == nil && f.Placement == nil {
		a.Where = `The policy leaves that work on this controller; "shardgen status" says why`
		return
	}
	a.setFields(f)
}

// oneMoreKey keeps the form in which the policy gives its keys.
func (w *Watch) oneMoreKey(controller string) *policy.Shards {
	shards := w.Policy.Spec.Shards
	switch {
	case w.Policy.IsAuto():
		running := slices.DeleteFunc(w.policyKeys(), func(key string) bool { return w.Fleet.Deployment(owner.ShardName(controller, key)) == nil })
		least := max(len(running), shards.Auto.Min) + 1
		return &policy.Shards{Auto: &policy.Auto{Min: least, Max: max(least, shards.Auto.Max)}}
	case shards.Count != nil:
		return &policy.Shards{Count: &policy.Count{N: shards.Count.N + 1}}
	}
	taken := append(w.Policy.Keys(), cmp.Or(w.Policy.Spec.Placement, &policy.Placement{}).Intake)
	unused := slices.DeleteFunc(policy.NumberedKeys(len(taken)+1), func(key string) bool { return slices.Contains(taken, key) })
	return &policy.Shards{Names: append(w.Policy.Keys(), unused[0])}
}
