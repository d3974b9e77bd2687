package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/flux-shardgen/shardgen/generator/advice"
	"github.com/flux-shardgen/shardgen/generator/cluster"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// adviser is one watch in the making.
type adviser struct {
	*Cluster
	advice.Watch
	gaps []advice.Gap
	// unread holds why each controller's metrics last could not be read.
	unread map[*advice.Meter]error
	// cronJob is shardgen's own, if it has shards here and that could be read.
	cronJob *batchv1.CronJob
}

// Advise watches Flux for a while, and says what would make it faster. It writes nothing.
// With a policy, it also says what that would do.
func (c *Cluster) Advise(ctx context.Context, length time.Duration, given *policy.Policy) (*advice.Report, error) {
	a := &adviser{Cluster: c, Watch: advice.Watch{Length: length, Unlisted: map[string]bool{}}, unread: map[*advice.Meter]error{}}
	if err := a.findFlux(ctx); err != nil {
		return nil, err
	}
	if err := a.watch(ctx); err != nil {
		return nil, err
	}
	a.Policy = given
	a.findInstall(ctx)
	var spec *policy.Placement
	if a.Policy != nil {
		spec = a.Policy.Spec.Placement
	}
	labels, labelsErr := a.namespaceLabels(ctx, spec)
	a.TenantOf = plan.NewTenancy(spec, a.Fleet.Namespace, labels).Owner

	report := &advice.Report{WatchedSeconds: length.Seconds(), Controllers: a.Findings()}
	report.Policy, report.Install = a.FirstInstall(report.Controllers)
	p := given
	if p == nil && report.Policy != "" {
		var err error
		if p, err = policy.Read("the advised policy", strings.NewReader(report.Policy)); err != nil {
			return nil, err
		}
	}
	if labelsErr != nil {
		a.note(fmt.Errorf("the policy's tenants cannot be told: %w", labelsErr), "list namespaces")
	} else if p != nil {
		report.Forecast = a.Forecast(a.layout(ctx, p, labels))
	}
	report.Gaps = a.gaps
	return report, context.Cause(ctx)
}

func (a *adviser) namespaceLabels(ctx context.Context, spec *policy.Placement) (map[string]map[string]string, error) {
	live := cluster.NewLive(a.client, a.Fleet.Policy, a.Fleet.Namespace, cluster.Scope{}, nil, nil, a.log)
	return plan.NamespaceLabels(ctx, &run.Run{Cluster: live}, spec)
}

func (a *adviser) layout(ctx context.Context, p *policy.Policy, labels map[string]map[string]string) placement.Layout {
	// Discovery gives the version, even to one who may not read the admission policy.
	_, version, _ := a.client.Find(ctx, manifest.AdmissionIDs(p.Metadata.Name)[0])
	layout := placement.Layout{
		Policy:          p,
		Namespace:       a.Fleet.Namespace,
		Objects:         a.Objects,
		NamespaceLabels: labels,
		Admission:       p.Spec.Placement.Admits() && version != "",
		Fleet:           a.Fleet,
	}
	if a.cronJob != nil {
		layout.Deliverers = flux.AppliedBy(a.cronJob.Labels)
	}
	return layout
}

// findInstall reads the CronJob of a running fleet and, unless one was given, the policy that it mounts.
func (a *adviser) findInstall(ctx context.Context) {
	if len(a.Fleet.Shards()) == 0 {
		return
	}
	var err error
	a.cronJob, err = a.client.CronJob(ctx, a.Fleet.Namespace, owner.Manager)
	if a.cronJob != nil && a.Policy == nil {
		a.Policy, err = a.client.MountedPolicy(ctx, a.cronJob)
	}
	if err != nil {
		a.note(fmt.Errorf("how shardgen is set up is unknown: %w", err), "get cronjobs.batch and configmaps in "+a.Fleet.Namespace)
	}
}

// note records what could not be read. The right is the remedy, if RBAC was in the way.
func (a *adviser) note(err error, right string) {
	gap := advice.Gap{Cause: err.Error(), Remedy: "run it again once the API server answers that"}
	if errors.Is(err, run.ErrNoRight) {
		gap.Remedy = "ask for the right to " + right
	}
	a.add(gap)
}

func (a *adviser) add(gap advice.Gap) {
	if !slices.Contains(a.gaps, gap) {
		a.gaps = append(a.gaps, gap)
	}
}

// findFlux takes Flux's namespace to be that of shardgen's shards, or else of a parent.
func (a *adviser) findFlux(ctx context.Context) error {
	const usual, right = "flux-system", "list deployments.apps in all namespaces"
	deployments, err := a.client.Controllers(ctx, "")
	if errors.Is(err, run.ErrNoRight) {
		a.note(fmt.Errorf("only %s was searched for controllers: %w", usual, err), right)
		if deployments, _ = a.client.Controllers(ctx, usual); len(deployments) == 0 {
			return fmt.Errorf("%w; ask for the right to %s", err, right)
		}
	} else if err != nil {
		return err
	}
	a.Fleet = health.NewFleet("", "")
	a.Fleet.Deployments = deployments
	controllers := a.Controllers()
	if len(controllers) == 0 {
		return errors.New("no Deployment in this cluster runs a Flux controller; check --kubeconfig and --context")
	}
	isShard := func(c *health.Controller) bool {
		return owner.Owns(c.Deployment.Labels[owner.PolicyLabel], c.Deployment)
	}
	isParent := func(c *health.Controller) bool { return c.IsParent(flux.DefaultKeyLabel) }
	i := slices.IndexFunc(controllers, isShard)
	if i < 0 {
		i = max(slices.IndexFunc(controllers, isParent), 0)
	}
	a.Fleet.Namespace = controllers[i].Deployment.Namespace
	a.Fleet.Policy = controllers[i].Deployment.Labels[owner.PolicyLabel]
	return nil
}

func (a *adviser) watch(ctx context.Context) error {
	// A reading costs a large controller some CPU, so there are few.
	step := min(a.Length/10, 10*time.Second)
	// The objects must be seen late, for the work in flight, but a long list takes a while.
	headStart := min(a.Length/4, 5*time.Second)

	a.log.Info(fmt.Sprintf("waiting for %s of Flux's metrics", a.Length), "until", time.Now().Add(a.Length).Truncate(time.Second))
	a.read(ctx)
	end := time.Now().Add(a.Length)
	var listing sync.WaitGroup
	listing.Go(func() {
		a.sample(ctx)
		if sleep(ctx, time.Until(end)-a.Length/2) {
			a.sample(ctx)
		}
		if sleep(ctx, time.Until(end)-headStart) {
			a.listObjects(ctx)
		}
	})
	for time.Now().Before(end) && sleep(ctx, min(step, time.Until(end))) {
		a.read(ctx)
	}
	listing.Wait()
	for _, c := range a.Controllers() {
		if meter := a.Meter(c); !meter.Complete(a.Length) || errors.Is(a.unread[meter], errHung) {
			a.add(unreadMetrics(c, a.unread[meter]))
		}
	}
	return context.Cause(ctx)
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}

// read finds the pods anew each time, since one may be replaced during the watch.
func (a *adviser) read(ctx context.Context) {
	byNamespace := map[string][]*health.Deployment{}
	for _, d := range a.Fleet.Deployments {
		byNamespace[d.Namespace] = append(byNamespace[d.Namespace], d)
	}
	unlisted := map[string]error{}
	for namespace, deployments := range byNamespace {
		_, unlisted[namespace] = a.client.Diagnose(ctx, namespace, deployments)
	}
	controllers := a.Controllers()
	readings, errs := a.client.Read(ctx, controllers)
	for i, c := range controllers {
		err := cmp.Or(unlisted[c.Deployment.Namespace], errs[i])
		a.unread[a.Meter(c)] = whyUnread(c.Deployment, a.unread[a.Meter(c)], err)
		// A lone pod may be too short of CPU or memory to start its workers. One of several may only stand by.
		if err == nil || errors.Is(err, cluster.ErrNoQueue) && len(c.Deployment.Pod.All) == 1 {
			a.Meter(c).Add(readings[i])
		}
	}
}

var errHung = errors.New("its process ran, but answered neither its probes nor a request for its metrics")

// whyUnread returns the cause to tell, of an earlier one and the latest reading's. A hang outlasts the restart that ends it.
func whyUnread(d *health.Deployment, earlier, latest error) error {
	timedOut := errors.Is(latest, context.DeadlineExceeded) || errors.Is(earlier, context.DeadlineExceeded)
	// The kubelet's probes pass every NetworkPolicy, so a pod that fails those too is at fault itself.
	if errors.Is(earlier, errHung) || d.Hung(time.Now()) || timedOut && (!d.Pod.Ready || d.Pod.Container != nil) {
		return errHung
	}
	return cmp.Or(latest, earlier)
}

func unreadMetrics(c *health.Controller, err error) advice.Gap {
	d := c.Deployment
	gap := advice.Gap{Cause: fmt.Sprintf("the metrics of %s cannot be read: %v", c.ID(), err)}
	switch {
	case err == nil:
		gap.Cause = c.ID() + " restarted during the watch"
		gap.Remedy = "run it again once it stays up"
	case errors.Is(err, errHung):
		gap.Cause = fmt.Sprintf("%s is hung: %v", c.ID(), err)
		gap.Remedy = `"shardgen status" says whether it has been restarted since, and else how to do that`
	case errors.Is(err, context.DeadlineExceeded):
		gap.Remedy = `it may have just hung, which "shardgen status --ping" would show; if not, a NetworkPolicy or firewall hides its port`
	case errors.Is(err, run.ErrNoRight):
		gap.Cause = "RBAC does not allow reading the metrics of the pods in " + d.Namespace
		gap.Remedy = "ask for the rights to list pods and to get pods/proxy there"
	case !slices.ContainsFunc(d.Pod.All, health.Runs):
		gap.Remedy = fmt.Sprintf("see kubectl -n %s describe deployment/%s, and run it again once a pod stays up", d.Namespace, d.Name)
	case errors.Is(err, cluster.ErrNoQueue):
		gap.Cause = fmt.Sprintf("the wait on %s is unknown: %v", c.ID(), err)
		gap.Remedy = "run it again once it has started; if it has, its log says whether it lacks the leader's Lease or a right"
	default:
		gap.Remedy = "check its " + flux.MetricsFlag + ", and that no NetworkPolicy or firewall keeps the API server from that port"
	}
	return gap
}

// sample lists the kinds that can wait with no queue to show it. What cannot be listed is noted by listObjects.
func (a *adviser) sample(ctx context.Context) {
	var objects []*flux.Object
	for _, kind := range []flux.Kind{flux.Kustomization, flux.HelmRelease} {
		_ = a.client.EachObject(ctx, kind, "", "", func(o *flux.Object) { objects = append(objects, o) })
	}
	a.Sample(objects)
}

func (a *adviser) listObjects(ctx context.Context) {
	a.End = time.Now()
	for _, controller := range flux.Controllers {
		if len(a.Fleet.Instances(controller.Name)) == 0 {
			continue
		}
		for _, kind := range controller.Kinds {
			if err := a.client.EachObject(ctx, kind, "", "", func(o *flux.Object) { a.Objects = append(a.Objects, o) }); err != nil {
				a.Unlisted[controller.Name] = true
				a.note(err, fmt.Sprintf("list %s.%s in all namespaces", kind.Resource, kind.Group))
			}
		}
	}
	a.Sample(a.Objects)
}
