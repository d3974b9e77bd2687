package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/advice"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// Controllers returns the Deployments that run Flux in one namespace or, for "", in all. Their pods are not read.
func (c *Client) Controllers(ctx context.Context, namespace string) (found []*health.Deployment, err error) {
	err = c.EachDeployment(ctx, namespace, func(live *Deployment) {
		if d := health.NewDeployment(&live.Deployment); len(d.Controllers) > 0 {
			found = append(found, d)
		}
	})
	return found, err
}

// MountedPolicy returns the policy that shardgen's CronJob runs, or nil if it mounts none.
func (c *Client) MountedPolicy(ctx context.Context, cronJob *batchv1.CronJob) (*policy.Policy, error) {
	for _, volume := range cronJob.Spec.JobTemplate.Spec.Template.Spec.Volumes {
		if volume.Name == "policy" && volume.ConfigMap != nil {
			mounted, err := find[corev1.ConfigMap](ctx, c, "ConfigMap", cronJob.Namespace, volume.ConfigMap.Name)
			if mounted == nil {
				return nil, err
			}
			return policy.Read("ConfigMap/"+mounted.Name, strings.NewReader(mounted.Data["policy.yaml"]))
		}
	}
	return nil, nil
}

// ErrNoQueue comes with a reading that has only CPU and memory.
var ErrNoQueue = errors.New("its metrics show no workers")

// Read takes one reading of each controller, or says why not.
func (c *Client) Read(ctx context.Context, controllers []*health.Controller) ([]advice.Reading, []error) {
	readings := make([]advice.Reading, len(controllers))
	errs := make([]error, len(controllers))
	together(len(controllers), func(i int) {
		pod := controllers[i].Deployment.Pod
		errs[i] = errors.New(cmp.Or(pod.Cause, "it has no pod"))
		// Of several replicas, only the leader has workers.
		for _, replica := range pod.All {
			if health.Runs(replica) && errs[i] != nil {
				readings[i], errs[i] = c.read(ctx, controllers[i], replica)
			}
		}
	})
	return readings, errs
}

var readingSeries = []string{
	cpuSeries, memorySeries, objectSeries, workersSeries, activeSeries, depthSeries, takenSeries, waitedSeries, endedSeries, runningSeries,
}

func (c *Client) read(ctx context.Context, controller *health.Controller, pod *corev1.Pod) (advice.Reading, error) {
	began := time.Now()
	samples, err := c.scrape(ctx, controller, pod, readingSeries...)
	if err != nil {
		return advice.Reading{}, err
	}
	r := advice.Reading{At: began.Add(time.Since(began) / 2), Pod: pod.UID, Queues: map[string]advice.QueueReading{}, Objects: map[flux.Ref]float64{}}
	type series struct{ name, queue string }
	sums := map[series]float64{}
	for _, s := range samples {
		if s.Name == objectSeries {
			r.Objects[s.object()] += s.Value
		} else {
			sums[series{s.Name, cmp.Or(s.Labels["controller"], s.Labels["name"])}] += s.Value
		}
	}
	if name := lacking(samples, cpuSeries, memorySeries); name != "" {
		return r, fmt.Errorf("its metrics lack %s", name)
	}
	r.CPU = sums[series{name: cpuSeries}]
	r.Memory = sums[series{name: memorySeries}]

	// The depth has no series until an object has been queued.
	if name := lacking(samples, workersSeries, activeSeries, takenSeries, waitedSeries, endedSeries, runningSeries); name != "" {
		return r, fmt.Errorf("%w, as they lack %s", ErrNoQueue, name)
	}
	for _, kind := range flux.Get(controller.Name).Kinds {
		value := func(name string) float64 { return sums[series{name, strings.ToLower(kind.Kind)}] }
		if value(workersSeries) > 0 {
			r.Queues[kind.Kind] = advice.QueueReading{
				Workers: value(workersSeries),
				Active:  value(activeSeries),
				Depth:   value(depthSeries),
				Taken:   value(takenSeries),
				Waited:  value(waitedSeries),
				Worked:  value(endedSeries) + value(runningSeries),
			}
		}
	}
	if len(r.Queues) == 0 {
		return r, ErrNoQueue
	}
	return r, nil
}

// lacking names a series that is absent, and must not pass for 0.
func lacking(samples []sample, names ...string) string {
	for _, name := range names {
		if !slices.ContainsFunc(samples, func(s sample) bool { return s.Name == name }) {
			return name
		}
	}
	return ""
}
