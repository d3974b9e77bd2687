package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

const (
	namespace = "flux-system"
	keyLabel  = flux.DefaultKeyLabel
	intakeKey = "tenants"
	workers   = 2
	faultFlag = "--fault"
)

// revision is a policy that a history may merge.
type revision struct {
	// shards is "auto", or keys with commas between.
	shards string
	// all shards source-controller too, and places every object.
	all, placed, admission, intake, evacuate bool
	// pinned puts the first tenant on the first key.
	pinned bool
	// narrow leaves the last tenant out, and byCount does not weigh work.
	narrow, byCount bool
	// setting differs between revisions that restart the shards, and flaw is what then befalls them.
	setting int
	flaw    fault
}

func (r revision) controllers() []string {
	if r.all {
		return []string{flux.HelmController, flux.SourceController}
	}
	return []string{flux.HelmController}
}

// places reports whether an object is to be on its tenant's shard.
func (r revision) places(o *object) bool {
	switch {
	case !r.placed, o.tenant() == namespace, r.narrow && o.tenant() == tenants[len(tenants)-1]:
		return false
	case o.Kind == flux.HelmRelease.Kind:
		return r.all || o.key() != ""
	}
	return r.all && r.admission
}

func (r revision) firstKey() string {
	first, _, _ := strings.Cut(strings.Replace(r.shards, "auto", "shard0", 1), ",")
	return first
}

func (r revision) text() string {
	spec := []string{"controllers: [{name: " + strings.Join(r.controllers(), "}, {name: ") + "}]", "shards: {names: [" + r.shards + "]}", "maxMemory: 4Gi"}
	if r.shards == "auto" {
		spec[1] = "shards: {count: auto, auto: {releasesPerShard: 2, max: 3}}"
	}
	placement := []string{`namespaces: ["team-*"]`, fmt.Sprint("admission: ", r.admission)}
	if r.narrow {
		placement[0] = "namespaces: [" + strings.Join(tenants[:len(tenants)-1], ", ") + "]"
	}
	for setting, on := range map[string]bool{
		"objects: all": r.all, "intake: " + intakeKey: r.intake, "evacuateAfter: never": !r.evacuate,
		"pins: {" + tenants[0] + ": " + r.firstKey() + "}": r.pinned,
		"weight: count": r.byCount,
	} {
		if on {
			placement = append(placement, setting)
		}
	}
	if slices.Sort(placement); r.placed {
		spec = append(spec, "placement: {"+strings.Join(placement, ", ")+"}")
	}
	return "apiVersion: shardgen.dev/v1\nkind: ShardPolicy\nmetadata: {name: default}\nspec:\n  " + strings.Join(spec, "\n  ")
}

// memo shares what is costly to make, and never changed, between histories.
type memo[K comparable, V any] struct{ values sync.Map }

func (m *memo[K, V]) get(key K, build func() V) V {
	value, found := m.values.Load(key)
	if !found {
		value, _ = m.values.LoadOrStore(key, build())
	}
	return value.(V)
}

type specKey struct {
	controller, key, selector string
	setting                   int
	flaw                      fault
}

var (
	policies memo[revision, *policy.Policy]
	specs    memo[specKey, *appsv1.Deployment]
)

// inputs builds the least that is a shard. Package shard has tests of its own.
func (r revision) inputs() plan.Inputs {
	form := r
	form.setting, form.flaw = 0, none
	p := policies.get(form, func() *policy.Policy {
		p, err := policy.Read("policy.yaml", strings.NewReader(form.text()))
		if err != nil {
			panic(err)
		}
		return p
	})
	in := plan.Inputs{Policy: p, Parents: map[string]plan.Parent{}, Revision: func(map[string]string) string { return fmt.Sprint(r) }}
	in.Deliverers = func(context.Context) ([]flux.Ref, error) { return nil, nil }
	for _, controller := range r.controllers() {
		in.Parents[controller] = plan.Parent{Deployment: controller, Image: image(controller)}
	}
	in.Build = func(keys []string) (shards []plan.Shard, _ []*corev1.Service, _ error) {
		for _, controller := range r.controllers() {
			keys := keys
			if controller == flux.HelmController && r.placed && r.intake {
				keys = append(slices.Clone(keys), intakeKey)
			}
			for _, key := range keys {
				shards = append(shards, plan.Shard{Spec: specOf(specKey{controller, key, keyLabel + "=" + key, r.setting, r.flaw})})
			}
		}
		return shards, nil, nil
	}
	return in
}

func image(controller string) string { return "fluxcd/" + controller + ":v1" }

// specOf returns a shard or, with no key, a parent.
func specOf(k specKey) *appsv1.Deployment {
	return specs.get(k, func() *appsv1.Deployment {
		name := strings.TrimSuffix(k.controller+"-"+k.key, "-")
		selector := map[string]string{owner.NameLabel: name}
		args := []string{flux.SelectorFlag + "=" + k.selector, fmt.Sprint("--concurrent=", workers), fmt.Sprint("--setting=", k.setting), faultFlag + "=" + string(k.flaw)}
		limits := corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}}
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)), Selector: &metav1.LabelSelector{MatchLabels: selector},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{owner.NameLabel: name}},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "manager", Image: image(k.controller), Args: args, Resources: limits}}},
			},
		}}
		d.SetGroupVersionKind(manifest.DeploymentKind)
		if k.key != "" {
			d.Labels, d.Annotations = owner.Labels("default", name), map[string]string{owner.KeyLabelAnnotation: keyLabel}
			d.Labels[owner.ControllerLabel], d.Labels[owner.KeyLabel], d.Labels[owner.RoleLabel] = k.controller, k.key, "shard"
			d.Spec.Template.Labels[owner.ControllerLabel] = k.controller
		}
		return d
	})
}

func argsOf(d *appsv1.Deployment) flux.Args { return d.Spec.Template.Spec.Containers[0].Args }

func memoryOf(d *appsv1.Deployment) int64 {
	return d.Spec.Template.Spec.Containers[0].Resources.Limits.Memory().Value()
}

// samePod reports whether two specs have the same pod, in all that the model varies.
func samePod(a, b *appsv1.Deployment) bool {
	return slices.Equal(argsOf(a), argsOf(b)) && memoryOf(a) == memoryOf(b)
}
