package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/run"
)

type event struct{ shard, eventType, reason, message string }

var problemReasons = map[health.Verdict]string{
	health.Down:       "ShardDown",
	health.Silent:     "ShardSilent",
	health.Frozen:     "ObjectsFrozen",
	health.Unreadable: "ShardUnreadable",
	health.Unfit:      "ShardUnfit",
}

// RecordEvents writes Kubernetes Events on the shards that a run changed, or a
// check found at fault. Either may be nil.
func (c *Cluster) RecordEvents(ctx context.Context, namespace string, result *run.Result, status *Status) error {
	var events []event
	if result != nil {
		for _, change := range result.Changes {
			events = append(events, changeEvents(change)...)
		}
	}
	if status != nil {
		for _, p := range status.Problems {
			if p.Shard != "" {
				message := fmt.Sprintf("%s (%d objects affected)", p.Cause, len(p.Objects))
				events = append(events, event{p.Shard, corev1.EventTypeWarning, problemReasons[p.Verdict], message})
			}
		}
	}
	if len(events) == 0 {
		return nil
	}
	shards, err := c.shardsIn(ctx, namespace)
	for _, e := range events {
		if i := slices.IndexFunc(shards, func(d *appsv1.Deployment) bool { return d.Name == e.shard }); i >= 0 {
			err = errors.Join(err, c.client.RecordEvent(ctx, shards[i], e.eventType, e.reason, e.message))
		}
	}
	return err
}

// changeEvents may return several, since a shard that was healed or repaired can still fail its gate.
func changeEvents(change run.Change) (events []event) {
	if change.Key == "" {
		return nil
	}
	add := func(eventType, reason, message string) {
		events = append(events, event{change.Name, eventType, reason, message})
	}
	if change.Healed {
		add(corev1.EventTypeWarning, "ShardHealed", "the shard had stopped working, and its pod was deleted")
	}
	switch {
	case change.Failure != "":
		add(corev1.EventTypeWarning, "RolloutFailed", change.Failure)
	case change.Drift:
		message := "drift was repaired"
		for _, edit := range change.ChangedBy {
			message += fmt.Sprintf("; %s had changed %s", edit.Manager, strings.Join(edit.Fields, ", "))
		}
		add(corev1.EventTypeWarning, "DriftRepaired", message)
	case change.Action == run.Created:
		add(corev1.EventTypeNormal, "Created", "the shard was created")
	case change.Action == run.Configured && !change.Healed:
		add(corev1.EventTypeNormal, "Configured", "the shard was updated")
	}
	return events
}

// ReadKustomization fills in one that has its name, as far as it can be read.
func (c *Cluster) ReadKustomization(ctx context.Context, k *kustomizev1.Kustomization) {
	k.SetGroupVersionKind(kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind))
	if live, _ := c.client.Get(ctx, k); live != nil {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, k)
	}
}

// RecordWarning writes a Kubernetes Event on a Flux Kustomization, where "flux events" shows it.
func (c *Cluster) RecordWarning(ctx context.Context, on *kustomizev1.Kustomization, reason, message string) error {
	return c.client.RecordEvent(ctx, on, corev1.EventTypeWarning, reason, message)
}

// TellAlarm tells the overlay's alarm that a run in the cluster has ended, and why it failed, if it did.
func (c *Cluster) TellAlarm(ctx context.Context, namespace, failure string) error {
	if err := c.client.StampClock(ctx, namespace); err != nil || failure == "" {
		return err
	}
	return c.client.SoundAlarm(ctx, namespace, failure)
}

// FollowsFailure reports whether the last of shardgen's pods that ended had failed.
func (c *Cluster) FollowsFailure(ctx context.Context, namespace string) (bool, error) {
	last := &corev1.ContainerStateTerminated{}
	err := c.client.EachRunPod(ctx, namespace, func(pod *corev1.Pod) {
		for _, container := range pod.Status.ContainerStatuses {
			if exit := container.State.Terminated; exit != nil && last.FinishedAt.Before(&exit.FinishedAt) {
				last = exit
			}
		}
	})
	return last.ExitCode != 0, err
}

// EventsAddress returns the address of notification-controller as the shards
// know it, or "" if they have none.
func (c *Cluster) EventsAddress(ctx context.Context, namespace string) (string, error) {
	shards, err := c.shardsIn(ctx, namespace)
	for _, d := range shards {
		if _, container := companion.Controller(d); container != nil {
			if address, found := flux.ArgsOf(container).Get(flux.EventsFlag); found {
				return flux.Expand(address, container, namespace), nil
			}
		}
	}
	return "", err
}

// DeliveredBy returns the Flux Kustomization that applied the run's CronJob, as
// namespace/name, or "".
func (c *Cluster) DeliveredBy(ctx context.Context, in run.InCluster) (string, error) {
	if in.CronJob == "" {
		return "", nil
	}
	cronJob, err := c.client.CronJob(ctx, in.Namespace, in.CronJob)
	if cronJob == nil {
		return "", err
	}
	for _, applier := range flux.AppliedBy(cronJob.Labels) {
		if applier.Kind == flux.Kustomization.Kind {
			return applier.Namespace + "/" + applier.Name, nil
		}
	}
	return "", nil
}
