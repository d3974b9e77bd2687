package advice

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// chartLabel names the Helm chart of a Deployment.
const chartLabel = "helm.sh/chart"

func fromChart(d *health.Deployment) bool  { return strings.HasPrefix(d.Labels[chartLabel], "flux2-") }
func fromTimoni(d *health.Deployment) bool { return d.Labels[owner.ManagedByLabel] == "timoni" }

// prescribe says what to commit, and where: whatever installed a controller would undo a change made anywhere else.
func (w *Watch) prescribe(a *Advice, c *health.Controller) {
	d := c.Deployment
	switch {
	case a.Action == Shard && len(w.Fleet.Shards()) > 0:
		w.prescribeShard(a, c)
		return
	case a.To == nil:
		return
	case keyOf(d) != "":
		w.prescribeSetting(a, c)
		return
	case d.Labels[flux.InstanceLabel] != "":
		a.Where = fmt.Sprintf("Add this under spec.kustomize.patches in FluxInstance/%s/%s, or under instance.kustomize.patches "+
			"in the values of its flux-instance chart", d.Namespace, d.Labels[flux.InstanceLabel])
		a.Patch = a.patch(c)
	case fromChart(d):
		a.Where = "Merge this into the values of the flux2 chart, keeping the additionalArgs that you have"
		a.Values = a.chartValues(c)
	case fromTimoni(d):
		a.Where = "Merge this into the values of the flux-aio instance, in your Timoni bundle"
		a.Values = a.timoniValues(c)
	default:
		a.Where = "Add this under patches: in the kustomization.yaml that installs Flux"
		a.Patch = a.patch(c)
	}
	a.Restarts = w.helmActions(d)
}

// helmActions returns those that a restart of the pod would cancel, whichever of its containers changes.
func (w *Watch) helmActions(d *health.Deployment) []string {
	if helm := d.Controller(flux.HelmController); helm != nil {
		return helm.HelmActions(w.Objects, w.End)
	}
	return nil
}

// flag returns the controller's argument that makes the cure, or "" if that is a limit.
func (a *Advice) flag() string {
	switch a.Action {
	case Workers:
		return fmt.Sprintf("%s=%d", flux.ConcurrentFlag, a.To.Value())
	case Requeue:
		return fmt.Sprintf("%s=%ds", requeueFlag, a.To.Value())
	default:
		return ""
	}
}

// A merge would replace the whole list of arguments, so the flag is appended: its last use wins.
// The test fails the build if an upgrade reorders the containers.
const flagPatch = `- op: test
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

func (a *Advice) patch(c *health.Controller) *types.Patch {
	d := c.Deployment
	patch := &types.Patch{Target: &types.Selector{ResId: resid.ResId{Gvk: resid.Gvk{Kind: "Deployment"}, Name: d.Name}}}
	i := slices.IndexFunc(d.Spec.Template.Spec.Containers, func(other corev1.Container) bool { return other.Name == c.Container.Name })
	switch flag := a.flag(); {
	case flag == "":
		patch.Patch = fmt.Sprintf(limitPatch, d.Name, c.Container.Name, a.Action, a.To)
	case len(c.Container.Args) == 0:
		patch.Patch = fmt.Sprintf(flagPatch, i, c.Container.Name, "args", "["+flag+"]")
	default:
		patch.Patch = fmt.Sprintf(flagPatch, i, c.Container.Name, "args/-", flag)
	}
	return patch
}

// chartKeys turns a controller's name into its key in the chart's values.
var chartKeys = strings.NewReplacer("-controller", "Controller", "-watcher", "Watcher", "-reflector", "Reflection", "-automation", "Automation")

func (a *Advice) chartValues(c *health.Controller) string {
	if flag := a.flag(); flag != "" {
		return fmt.Sprintf("%s:\n  container:\n    additionalArgs: [%s]\n", chartKeys.Replace(c.Name), flag)
	}
	return fmt.Sprintf("%s:\n  resources:\n    limits: {%s: %q}\n", chartKeys.Replace(c.Name), a.Action, a.To)
}

// timoniValues is CUE. The module has one value of each flag, for all controllers. A controller's
// own resources take the place of those that all share, so they are given whole.
func (a *Advice) timoniValues(c *health.Controller) string {
	switch a.Action {
	case Workers:
		return fmt.Sprintf("reconcile: concurrent: %d\n", a.To.Value())
	case Requeue:
		return fmt.Sprintf("reconcile: requeue: %d\n", a.To.Value())
	}
	limits := corev1.ResourceList{}
	maps.Copy(limits, c.Container.Resources.Limits)
	limits[corev1.ResourceName(a.Action)] = *a.To
	name := strings.TrimPrefix(strings.TrimSuffix(c.Name, "-controller"), "source-")
	return fmt.Sprintf("controllers: %s: resources: {\n\trequests: {%s}\n\tlimits: {%s}\n}\n",
		name, timoniQuantities(c.Container.Resources.Requests), timoniQuantities(limits))
}

// timoniQuantities writes CPU and memory in the only units that Timoni takes.
func timoniQuantities(list corev1.ResourceList) string {
	var fields []string
	if cpu := list.Cpu(); !cpu.IsZero() {
		fields = append(fields, fmt.Sprintf(`cpu: "%dm"`, cpu.MilliValue()))
	}
	if memory := list.Memory(); !memory.IsZero() {
		fields = append(fields, fmt.Sprintf(`memory: "%dMi"`, memory.Value()>>20))
	}
	return strings.Join(fields, ", ")
}
