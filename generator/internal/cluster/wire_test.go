package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// These are the conditions that helm-controller v1.5.0 writes.
func TestAReleaseIsInFlightOnlyWhileAnActionRuns(t *testing.T) {
	for name, tt := range map[string]struct {
		action   string
		ready    metav1.ConditionStatus
		inFlight bool
	}{
		"an install":                    {"install", metav1.ConditionUnknown, true},
		"an install that gave an error": {"install", metav1.ConditionFalse, false},
		"an upgrade that gave an error": {"upgrade", metav1.ConditionFalse, false},
		"a rollback":                    {"rollback", metav1.ConditionFalse, true},
		"a remediating uninstall":       {"uninstall", metav1.ConditionFalse, true},
	} {
		var w wireObject
		w.Status.Conditions = []wireCondition{
			{Condition: metav1.Condition{Type: "Ready", Status: tt.ready, Reason: "Any"}},
			{Condition: metav1.Condition{
				Type: "Reconciling", Status: metav1.ConditionTrue, Reason: "Progressing", Message: "Running '" + tt.action + "' action with timeout of 5m0s",
			}},
		}
		o := w.summary(flux.HelmRelease, nil)
		assert.Equal(t, tt.inFlight, o.InFlight, name)
		assert.Equal(t, tt.inFlight, o.Waiting == "", name)
	}
}
