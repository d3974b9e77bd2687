package simulation

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

var (
	errKilled  = errors.New("killed")
	errRefused = errors.New("admission says no")
	errBlind   = errors.New("the kind is not served")
)

// cluster is one run's way to the world. The referee sees each write before it takes effect, and the world after it.
type cluster struct {
	*world
	referee *referee
	fleet   *health.Fleet

	// end ends the run, as a kill or its deadline does.
	end      context.CancelCauseFunc
	deadline time.Time
	// steps counts down to a kill, if it is above 0. writes counts all but pings.
	steps, calls, writes int
}

var _ run.Cluster = (*cluster)(nil)

func (c *cluster) Now() time.Time       { return c.now }
func (c *cluster) Fleet() *health.Fleet { return c.fleet }

// step comes before each call, and returns what has ended the run, if anything has.
func (c *cluster) step(ctx context.Context) error {
	const endless = 10_000
	if c.calls++; c.calls > endless {
		c.referee.fail(converges, "the run does not end")
		c.end(errKilled)
	}
	if c.steps--; c.steps == 0 {
		c.end(errKilled)
	}
	if !c.now.Before(c.deadline) {
		c.end(context.DeadlineExceeded)
	}
	return context.Cause(ctx)
}

func (c *cluster) Save(ctx context.Context, st *state.State) error {
	if err := c.step(ctx); err != nil {
		return err
	}
	c.referee.storing(st)
	c.stored = st.Clone()
	return nil
}

func (c *cluster) Observe(ctx context.Context) error { return c.Refresh(ctx) }

func (c *cluster) Refresh(ctx context.Context) error {
	if err := c.step(ctx); err != nil {
		return err
	}
	c.referee.after()
	f := c.fleet
	f.Deployments = nil
	f.Pods = nil
	clear(f.Resources)
	maps.Copy(f.Resources, c.others)
	for _, d := range c.deployments {
		seen := c.referee.sabotage.deployment(c.world, d)
		f.Deployments = append(f.Deployments, seen)
		f.Pods = append(f.Pods, seen.Pod.All...)
		f.Resources[f.ID(manifest.DeploymentKind, d.name())] = d.resource
	}
	served := health.Kind{Version: "v1"}
	f.Kinds[manifest.AdmissionPolicyKind] = served
	f.Kinds[manifest.AdmissionBindingKind] = served
	if c.blind {
		served = health.Kind{Err: errBlind}
	}
	f.Kinds[flux.HelmRelease.GroupKind] = served
	f.Kinds[flux.GitRepository.GroupKind] = served
	return nil
}

// Pause takes long strides through a long wait.
func (c *cluster) Pause(ctx context.Context, wait run.Wait) error {
	if err := c.step(ctx); err != nil {
		return err
	}
	left := max(wait.Until.Sub(c.now), 0)
	if wait.Every > 0 {
		left = min(left, wait.Every)
	}
	c.pass(max(min(left, max(left/4, 6*time.Second)).Round(time.Second), time.Second))
	c.trace("  wait for %s %s", wait.Why, strings.Join(wait.Done, " "))
	c.perhapsAccident()
	return c.Refresh(ctx)
}

var selectors memo[string, labels.Selector]

func (c *cluster) Objects(ctx context.Context, query run.Query) ([]*flux.Object, error) {
	if err := c.step(ctx); err != nil {
		return nil, err
	}
	if c.blind {
		return nil, c.referee.sabotage.blindness(errBlind)
	}
	watch := flux.Watch{Namespace: query.Namespace, Selector: selectors.get(query.Selector, func() labels.Selector {
		parsed, _ := labels.Parse(query.Selector)
		return parsed
	})}
	var found []*flux.Object
	for _, kind := range query.Kinds {
		for _, o := range c.objects {
			if o.Kind == kind.Kind && watch.Matches(o.Namespace, o.Labels) {
				found = append(found, c.referee.sabotage.object(o.look()))
			}
		}
	}
	return found, nil
}

func (*cluster) NamespaceLabels(context.Context, []string) (map[string]map[string]string, error) {
	return nil, nil
}

func (*cluster) Explain(_ context.Context, pod health.Pod, _ policy.Env) string { return pod.Cause }

func (c *cluster) WorkerTime(_ context.Context, controllers []*health.Controller) func() run.WorkerSeconds {
	all := run.WorkerSeconds{}
	for _, controller := range controllers {
		if d := c.deployment(controller.Deployment.Name); d != nil && d.works() {
			all[d.name()] = maps.Clone(d.pod.seconds)
		}
	}
	return func() run.WorkerSeconds { return all }
}

func (c *cluster) Fetch(_ context.Context, from *health.Controller, _ *flux.Object) error {
	if d := c.deployment(from.Deployment.Name); d == nil || d.pod == nil || d.pod.fault == breaking {
		return errors.New("404")
	}
	return nil
}

func (c *cluster) Compare(ctx context.Context, wants []run.Want) []run.Comparison {
	comparisons := make([]run.Comparison, len(wants))
	for i, want := range wants {
		comparisons[i] = c.compare(want)
		// A quota may let a dry run pass, and refuse the write.
		if comparisons[i].Any() && want.GetName() == c.refused && c.rng.IntN(3) > 0 {
			comparisons[i].Err = errRefused
			c.referee.sabotage.refusal(c.end)
		}
	}
	_ = c.step(ctx) // the run looks at its context
	return comparisons
}

func (c *cluster) compare(want run.Want) run.Comparison {
	switch wanted := want.Manifest.(type) {
	case *appsv1.Deployment:
		d := c.deployment(wanted.Name)
		if d == nil {
			return run.Comparison{Missing: true}
		}
		runs := func(spec *appsv1.Deployment) bool {
			return spec != nil && d.stopped == (*spec.Spec.Replicas == 0) && samePod(d.spec, spec)
		}
		return run.Comparison{Differs: !runs(wanted), Restarts: !runs(wanted), AsFormer: runs(want.Former)}
	case *admissionv1.MutatingAdmissionPolicy:
		live := c.births.policy
		return run.Comparison{Missing: live == nil, Differs: live != nil && !reflect.DeepEqual(live.Spec, wanted.Spec)}
	}
	return run.Comparison{Missing: c.others[manifest.IDOf(want)] == nil}
}

// mayWrite comes before each write to the named object.
func (c *cluster) mayWrite(ctx context.Context, name string) error {
	if err := c.step(ctx); err != nil {
		return err
	}
	if c.writes++; name == c.refused {
		return errRefused
	}
	return nil
}

func (c *cluster) Apply(ctx context.Context, wants []run.Want) []run.Applied {
	results := make([]run.Applied, len(wants))
	for i, want := range wants {
		if results[i].Err = c.mayWrite(ctx, want.GetName()); results[i].Err == nil {
			c.referee.writing(want.Manifest)
			c.apply(want.Manifest)
			c.referee.after()
		}
	}
	return results
}

func (c *cluster) apply(m manifest.Manifest) {
	switch wanted := m.(type) {
	case *appsv1.Deployment:
		c.trace("  write %s %s, %d replicas of %dGi", wanted.Name, argsOf(wanted), *wanted.Spec.Replicas, memoryOf(wanted)>>30)
		c.put(wanted)
		return
	case *admissionv1.MutatingAdmissionPolicy:
		c.births.policy = wanted
		c.trace("  admit %s %s %s", c.births.variable("ours"), c.births.variable("known"), c.births.variable("born"))
	case *admissionv1.MutatingAdmissionPolicyBinding:
		c.births.bound = true
	}
	resource := health.NewResource(m)
	resource.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: owner.Manager}}
	c.others[manifest.IDOf(m)] = resource
	c.fleet.Resources[manifest.IDOf(m)] = resource
}

func (c *cluster) Kill(ctx context.Context, pod *corev1.Pod) error {
	if err := c.step(ctx); err != nil {
		return err
	}
	if d := c.deployment(pod.Name); d != nil && d.pod != nil && d.pod.uid == pod.UID {
		c.writes++
		c.trace("  kill %s", d.name())
		c.referee.killing(d)
		c.replacePod(d)
	}
	return nil
}

func (c *cluster) Ping(ctx context.Context, controllers []*health.Controller, until time.Time) error {
	if err := c.step(ctx); err != nil {
		return err
	}
	waited := time.Second
	for _, controller := range controllers {
		d := c.deployment(controller.Deployment.Name)
		canary := c.fleet.Canary(controller)
		ping := health.Ping{Sent: c.now, Process: controller.Deployment.Pod.Process(), InTouch: d.works()}
		var objects []*flux.Object
		held := 0
		for _, o := range c.objects {
			objects = append(objects, o.look())
			if o.Kind == flux.HelmRelease.Kind && c.holder(o) == d {
				held++
			}
		}
		switch {
		case canary == nil || canary.Name == c.refused || c.blind:
			ping.Err = errRefused
		case d.works() && held < workers:
			ping.Verdict = health.Healthy
		default:
			waited = max(waited, until.Sub(c.now).Round(time.Second))
			ping.Verdict = controller.Unanswered(ping, objects, c.now)
		}
		if ping.Err == nil {
			canary.Unanswered = !d.works()
		}
		c.trace("  ping %s: %s", d.name(), ping.Verdict)
		c.referee.pinged(d, ping)
		c.fleet.Pings[controller.ID()] = c.referee.sabotage.ping(ping)
	}
	c.pass(waited)
	return c.Refresh(ctx)
}

func (c *cluster) Relabel(ctx context.Context, _ string, relabels []run.Relabel) []run.Relabelled {
	results := make([]run.Relabelled, len(relabels))
	for i, relabel := range relabels {
		results[i] = c.relabel(ctx, relabel)
	}
	c.pass(time.Second)
	c.perhapsAccident()
	return results
}

func (c *cluster) relabel(ctx context.Context, relabel run.Relabel) (result run.Relabelled) {
	o := c.object(relabel.Object.Ref)
	switch result.Err = c.mayWrite(ctx, relabel.Object.Namespace); {
	case result.Err != nil || o == nil:
		return result
	case o.Kind == flux.HelmChart.Kind && o.Namespace+"/charts" == c.refused:
		return run.Relabelled{Err: errRefused}
	case o.look().ResourceVersion != relabel.Object.ResourceVersion:
		result.Conflict = true
	default:
		c.trace("  move %s from %q to %q", o, o.key(), relabel.Key)
		c.referee.moving(o, relabel.Key)
		o.setKey(relabel.Key)
		o.ask(cmp.Or(relabel.Request, o.request))
		c.referee.after()
	}
	result.Stored = c.referee.sabotage.object(o.look())
	return result
}

func (c *cluster) Request(ctx context.Context, objects []*flux.Object, request string) []error {
	errs := make([]error, len(objects))
	for i, seen := range objects {
		if errs[i] = c.mayWrite(ctx, seen.Namespace); errs[i] == nil && c.object(seen.Ref) != nil {
			c.object(seen.Ref).ask(request)
		}
	}
	return errs
}

func (c *cluster) Delete(ctx context.Context, resource *health.Resource, _ time.Time) error {
	if err := c.mayWrite(ctx, resource.Name); err != nil {
		return err
	}
	c.trace("  delete %s", manifest.Subject(resource))
	id := manifest.IDOf(resource)
	delete(c.others, id)
	delete(c.fleet.Resources, id)
	switch d := c.deployment(id.Name); {
	case id.GroupKind == manifest.DeploymentKind.GroupKind() && d != nil:
		c.referee.deleting(d)
		c.remove(d)
	case id.GroupKind == manifest.AdmissionPolicyKind:
		c.births.policy = nil
	case id.GroupKind == manifest.AdmissionBindingKind:
		c.births.bound = false
	}
	return nil
}

func (*cluster) DeleteLease(context.Context, string, string) error {
	panic("no shard of the model elects a leader")
}

func (*cluster) Disown(context.Context, *health.Resource, string) error {
	panic("the model has no Service for the parent")
}
