package deploy

import (
	"fmt"
	"slices"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// sounds evaluates the alarm's test of an object as kustomize-controller does: unchecked, with its top fields as variables.
func sounds(t *testing.T, manifest string) bool {
	t.Helper()
	text, err := Base.ReadFile("components/health/health.yaml")
	require.NoError(t, err)
	var alarm kustomizev1.Kustomization
	require.NoError(t, yaml.UnmarshalStrict(text, &alarm))
	var object unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal([]byte(manifest), &object))

	checks := alarm.Spec.HealthCheckExprs
	i := slices.IndexFunc(alarm.Spec.HealthChecks, func(ref fluxmeta.NamespacedObjectKindReference) bool { return ref.Kind == object.GetKind() })
	require.Equal(t, object.GetKind(), checks[i].Kind)
	env, err := cel.NewEnv()
	require.NoError(t, err)
	parsed, issues := env.Parse(checks[i].Failed)
	require.NoError(t, issues.Err())
	program, err := env.Program(parsed)
	require.NoError(t, err)
	failed, _, err := program.Eval(object.Object)
	require.NoError(t, err)
	return failed == types.True
}

func TestTheAlarmSoundsWhileRunsFail(t *testing.T) {
	const cronJob = "kind: CronJob\nmetadata: {creationTimestamp: '2027-01-01T12:00:00Z'}\n"
	for name, c := range map[string]struct {
		suspend, status string
		sounds          bool
	}{
		"new":                   {"false", "", false},
		"suspended":             {"true", "", true},
		"in its first run":      {"false", "lastScheduleTime: '2027-01-01T12:01:00Z'", false},
		"it has never worked":   {"false", "lastScheduleTime: '2027-01-01T12:04:00Z'", true},
		"two runs have failed":  {"false", "lastSuccessfulTime: '2027-01-01T13:00:05Z', lastScheduleTime: '2027-01-01T13:03:00Z'", false},
		"three runs have":       {"false", "lastSuccessfulTime: '2027-01-01T13:00:05Z', lastScheduleTime: '2027-01-01T13:04:00Z'", true},
		"a long run has worked": {"false", "lastSuccessfulTime: '2027-01-01T13:04:50Z', lastScheduleTime: '2027-01-01T13:00:00Z'", false},
	} {
		assert.Equal(t, c.sounds, sounds(t, cronJob+"spec: {suspend: "+c.suspend+"}\nstatus: {"+c.status+"}"), name)
	}
}

func TestTheAlarmSoundsWhenNoRunEnds(t *testing.T) {
	const clock = "kind: Kustomization\nmetadata: {creationTimestamp: '2027-01-01T12:00:00Z', %s}\nstatus: {%s}"
	at := func(time string) string { return "conditions: [{lastTransitionTime: '2027-01-01T" + time + "Z'}]" }
	const stamped = "annotations: {shardgen.dev/last-run: '2027-01-01T13:00:00Z'}"
	for name, c := range map[string]struct {
		metadata, status string
		sounds           bool
	}{
		"it has yet to tick":        {"", "", false},
		"the first run is long":     {"", at("12:06:30"), false},
		"no run has ever ended":     {"annotations: {other: one}", at("12:07:30"), true},
		"a later run is long":       {stamped, at("13:06:30"), false},
		"runs have stopped":         {stamped, at("13:07:30"), true},
		"a run since its last tick": {stamped, at("12:59:30"), false},
	} {
		assert.Equal(t, c.sounds, sounds(t, fmt.Sprintf(clock, c.metadata, c.status)), name)
	}
}
