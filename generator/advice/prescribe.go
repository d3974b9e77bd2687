package advice

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/policies"
)

// prescribe says what to commit. A patch of one of shardgen's shards would be undone as drift.
func (w *Watch) prescribe(a *Advice, c *health.Controller) {
	switch key := keyOf(c.Deployment); {
	case a.Action == Shard && len(w.Fleet.Shards()) > 0:
		a.Fields = w.oneMoreShard(c)
	case a.To == nil:
	case key != "":
		overrides := map[string]policy.Settings{key: a.settings()}
		a.Fields = fields{Controllers: []policy.Controller{{Name: c.Name, Overrides: overrides}}}.text()
	default:
		target := resid.ResId{Gvk: resid.Gvk{Kind: "Deployment"}, Name: c.Deployment.Name}
		a.Patch = &types.Patch{Target: &types.Selector{ResId: target}, Patch: a.patch(c)}
		a.Restarts = w.helmActions(c.Deployment)
	}
}

// helmActions returns those that a restart of the pod would cancel, whichever of its containers changes.
func (w *Watch) helmActions(d *health.Deployment) []string {
	if helm := d.Controller(flux.HelmController); helm != nil {
		return helm.HelmActions(w.Objects, w.End)
	}
	return nil
}

// A merge would replace the whole list of arguments, so the flag is appended: its last use wins.
// The test fails the build if an upgrade reorders the containers.
const workersPatch = `- op: test
  path: /spec/template/spec/containers/%[1]d/name
  value: %[2]q
- op: add
  path: /spec/template/spec/containers/%[1]d/%[3]s
  value: %[4]s
`

const limitPatch = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: %q
spec:
  template:
    spec:
      containers:
        - name: %q
          resources:
            limits:
              %s: %q
`

func (a *Advice) patch(c *health.Controller) string {
	if a.Action != Workers {
		return fmt.Sprintf(limitPatch, c.Deployment.Name, c.Container.Name, a.Action, a.To)
	}
	i := slices.IndexFunc(c.Deployment.Spec.Template.Spec.Containers, func(other corev1.Container) bool { return other.Name == c.Container.Name })
	flag := fmt.Sprintf("%s=%d", flux.ConcurrentFlag, a.To.Value())
	if len(c.Container.Args) == 0 {
		return fmt.Sprintf(workersPatch, i, c.Container.Name, "args", "["+flag+"]")
	}
	return fmt.Sprintf(workersPatch, i, c.Container.Name, "args/-", flag)
}

func (a *Advice) settings() policy.Settings {
	if a.Action == Workers {
		return policy.Settings{Concurrent: new(int32(a.To.Value()))}
	}
	return policy.Settings{Resources: policy.Resources{Limits: corev1.ResourceList{corev1.ResourceName(a.Action): *a.To}}}
}

// oneMoreShard lets the heaviest tenant keep one, and leaves the others as many as they had.
func (w *Watch) oneMoreShard(c *health.Controller) string {
	var keys []string
	for _, d := range w.Fleet.Shards() {
		keys = append(keys, keyOf(d))
	}
	slices.SortFunc(keys, manifest.CompareNames)
	keys = slices.Compact(keys)
	numbered := policy.NumberedKeys(len(keys) + 1)
	unused := slices.DeleteFunc(slices.Clone(numbered), func(key string) bool { return slices.Contains(keys, key) })
	shards := policy.Shards{Names: append(keys, unused[0])}
	if slices.Equal(shards.Names, numbered) {
		shards = policy.Shards{Count: &policy.Count{N: len(numbered)}}
	}
	return fields{&shards, []policy.Controller{{Name: c.Name}}, &policy.Placement{Objects: "all", Weight: "work"}}.text()
}

// fields is the part of a policy's spec that a cure may set.
type fields struct {
	Shards      *policy.Shards      `json:"shards,omitempty"`
	Controllers []policy.Controller `json:"controllers"`
	Placement   *policy.Placement   `json:"placement,omitempty"`
}

func (f fields) text() string {
	text, _ := yaml.Marshal(map[string]fields{"spec": f}) // a policy's types always marshal
	return string(text)
}

// Policy returns the file for a first install, or "" if the findings call for none.
func (w *Watch) Policy(findings []Finding) string {
	var advised []string
	for _, f := range findings {
		if f.Advises(Shard) {
			advised = append(advised, f.Controller)
		}
	}
	if len(w.Fleet.Shards()) > 0 || len(advised) == 0 {
		return ""
	}
	var parents []*corev1.PodSpec
	for _, c := range w.Controllers() {
		parents = append(parents, &c.Deployment.Spec.Template.Spec)
	}
	return policies.DefaultFor(parents, advised...)
}
