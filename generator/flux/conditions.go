package flux

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const finalizer = "finalizers.fluxcd.io"

// Reasons for which an object is not Ready.
const (
	// AwaitsSource is helm-controller's while a release's chart is being fetched.
	AwaitsSource = "SourceNotReady"
	// NoStatus is shardgen's own, for a release that has been given its finalizer and nothing more.
	NoStatus       = "it has no status; check its sourceRef"
	artifactFailed = "ArtifactFailed"
)

// The conditions in which helm-controller records how an action ended.
const (
	released    = "Released"
	testSuccess = "TestSuccess"
)

// attemptEnded matches the reasons that a Helm action leaves behind.
var attemptEnded = regexp.MustCompile(`^(Install|Upgrade|Test|Rollback|Uninstall)(Failed|Succeeded)$`)

// condition returns the one of a type, or a blank one.
func (w *Wire) condition(conditionType string) metav1.Condition {
	for _, c := range w.Status.Conditions {
		if c.Type == conditionType {
			return c.Condition
		}
	}
	return metav1.Condition{}
}

func (w *Wire) is(conditionType string, status metav1.ConditionStatus) bool {
	return w.condition(conditionType).Status == status
}

func (w *Wire) readConditions(o *Object) {
	generation := w.Metadata.Generation
	o.Observed = w.Status.ObservedGeneration >= generation
	for _, c := range w.Status.Conditions {
		// A reconcile that fails leaves status.observedGeneration behind, but not its conditions'.
		o.Observed = o.Observed || c.ObservedGeneration >= generation
		if _, err := time.Parse(time.RFC3339, c.LastTransitionTime); err != nil && c.LastTransitionTime != "" {
			o.Unreadable = fmt.Sprintf("its %s condition has the time %q, which its controller cannot read either",
				c.Type, c.LastTransitionTime)
		}
	}

	ready := w.condition(fluxmeta.ReadyCondition)
	o.Ready = ready.Status == metav1.ConditionTrue
	switch {
	case w.is(fluxmeta.StalledCondition, metav1.ConditionTrue):
		o.Waiting = "Stalled: " + w.condition(fluxmeta.StalledCondition).Reason
	case slices.Contains([]string{"rollback", "uninstall", "test"}, w.helmAction()):
		// These leave Ready as it was. An install or upgrade makes it Unknown, and its message stays behind after an error.
		o.InFlight = true
	case ready.Status == metav1.ConditionFalse:
		o.Waiting = cmp.Or(ready.Reason, "NotReady")
	case w.condition(fluxmeta.ReconcilingCondition).Reason == fluxmeta.ProgressingWithRetryReason:
		o.Waiting = fluxmeta.ProgressingWithRetryReason
	default:
		o.InFlight = w.is(fluxmeta.ReconcilingCondition, metav1.ConditionTrue)
		step := w.condition(fluxmeta.ReconcilingCondition).Message
		o.Building = o.InFlight && strings.HasPrefix(step, "Building manifests")
		// helm-controller says the same while it dials another cluster.
		o.Fetching = o.InFlight && (strings.HasPrefix(step, "Fetching manifests") || step == "Fulfilling prerequisites" && w.Spec.Remote == nil)
	}
	reconciling := w.condition(fluxmeta.ReconcilingCondition)
	o.Unfinished = reconciling.Status == metav1.ConditionTrue && reconciling.Reason != fluxmeta.ProgressingWithRetryReason
	o.Stake = w.stake(o)
	if o.Waiting != "" {
		o.Message = ready.Message
	}

	// helm-controller adds its finalizer, and writes nothing more, for a release whose HelmChart it cannot create.
	blank := len(w.Status.Conditions) == 0 && slices.Contains(w.Metadata.Finalizers, finalizer)
	if o.Kind == HelmRelease.Kind && blank && !o.Observed && !o.Deleting {
		o.Observed = true
		o.Waiting = NoStatus
	}
	// A deletion is never done while the object is still here, unless it says why.
	if o.Deleting && o.Waiting == "" {
		o.Observed = false
	}
}

// helmAction names the action that helm-controller says it is running, or is "". Its message is the only sign.
func (w *Wire) helmAction() string {
	reconciling := w.condition(fluxmeta.ReconcilingCondition)
	rest, running := strings.CutPrefix(reconciling.Message, "Running '")
	if !running || reconciling.Status != metav1.ConditionTrue || reconciling.Reason != fluxmeta.ProgressingReason {
		return ""
	}
	action, _, _ := strings.Cut(rest, "'")
	return action
}

func (w *Wire) stake(o *Object) Stake {
	switch {
	case !o.Deleting && o.Unfinished && w.helmAction() == "" && attemptEnded.MatchString(o.Waiting):
		return Reconcile // the next attempt has begun, and Ready still speaks of the last
	case !o.InFlight && !o.Deleting:
		return Nothing
	case o.Kind == HelmRelease.Kind:
		return w.helmStake(o)
	case w.is(fluxmeta.HealthyCondition, metav1.ConditionUnknown) && !o.Deleting:
		return Nothing // a Kustomization that waits on its health checks has applied already
	}
	return Reconcile
}

func (w *Wire) helmStake(o *Object) Stake {
	ready := w.condition(fluxmeta.ReadyCondition)
	switch {
	case o.Deleting && ready.Reason == "UninstallFailed":
		return Nothing
	case o.Deleting:
		return HelmAction
	case ready.Message == "correcting cluster drift":
		return Nothing
	case w.retriesWithoutBound():
		return Reconcile
	// A renamed release is uninstalled with no word of it, while Ready still speaks of the generation before.
	case w.helmAction() != "", !o.Ready, w.Status.ObservedGeneration < w.Metadata.Generation:
		return HelmAction
	}
	return Reconcile
}

// retriesWithoutBound reports whether a release has failed three times, and more often than its remediation
// allows for. That covers retries: -1, the RetryOnFailure strategy, and a rollback that keeps failing.
func (w *Wire) retriesWithoutBound() bool {
	const enough = 3
	action := w.Spec.Upgrade
	if w.Status.LastAction == "install" {
		action = w.Spec.Install
	}
	// The count outlasts a success.
	failing := !w.is(released, metav1.ConditionTrue) || w.is(testSuccess, metav1.ConditionFalse)
	return failing && w.Status.Failures >= enough && w.Status.Failures > action.Remediation.Retries+1
}
