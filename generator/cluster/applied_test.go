package cluster

import (
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestWhenFluxHasAppliedACommit(t *testing.T) {
	const applied = "status: {observedGeneration: 2, lastAppliedRevision: new}"
	attempted := func(condition string) string {
		return "status: {observedGeneration: 2, lastAppliedRevision: old, lastAttemptedRevision: new, conditions: [{observedGeneration: 2, " + condition + "}]}"
	}
	for name, tt := range map[string]struct{ fields, reason string }{
		"it has":                        {applied, ""},
		"it has yet to look at it":      {"status: {observedGeneration: 2, lastAppliedRevision: old}", "has yet to apply new"},
		"or at its own new patches":     {"status: {observedGeneration: 1, lastAppliedRevision: new}", "has yet to apply new"},
		"it cannot build it":            {attempted("type: Ready, status: 'False', reason: BuildFailed"), "has yet to apply new"},
		"it waits on health checks":     {attempted("type: Healthy, status: Unknown"), ""},
		"a tenant fails a health check": {attempted("type: Ready, status: 'False', reason: HealthCheckFailed"), ""},
		"it is suspended":               {"spec: {suspend: true}\n" + applied, "is suspended"},
	} {
		ks := &kustomizev1.Kustomization{ObjectMeta: metav1.ObjectMeta{Generation: 2}}
		require.NoError(t, yaml.Unmarshal([]byte(tt.fields), ks))
		reason := unapplied(ks, &fluxmeta.Artifact{Revision: "new"})
		assert.Contains(t, reason, tt.reason, name)
		assert.Equal(t, tt.reason == "", reason == "", name)
		assert.NotEmpty(t, unapplied(ks, nil), name)
	}
}
