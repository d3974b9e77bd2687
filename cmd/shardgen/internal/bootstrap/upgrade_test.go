package bootstrap

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
)

// The sample is that release's own output, less the schema and the components that it does not list.
func TestWhatTheLastReleaseWroteIsUpgradedWhole(t *testing.T) {
	r := newRepo(t, tree{fluxKustomization: ""})
	require.NoError(t, os.CopyFS(r.top, os.DirFS("testdata/42459d5")))
	r.replace(overlayDir+"/kustomization.yaml", "- SHARDGEN_ADOPT=false", "- SHARDGEN_SETTLE=1m")
	before := r.commit()
	files := r.tree()

	assert.Len(t, r.bootstrap().Warnings, 1, "only that base/ is replaced")
	upgraded := r.commit()
	for _, name := range []string{policyFile, anchorManifest, fluxKustomization} {
		assert.Equal(t, files[name], read(t, r.top, name), name)
	}
	assert.Equal(t, "1m", upgraded.settings()["SHARDGEN_SETTLE"])
	assert.Equal(t, "* * * * *", decode[batchv1.CronJob](t, upgraded.overlay, "CronJob", "shardgen").Spec.Schedule)
	assert.Subset(t, upgraded.rights(), before.rights())
	assert.Equal(t, before.parent("helm-controller").Args, upgraded.parent("helm-controller").Args, "so its Lease keeps its name")

	fresh := newRepo(t, nil)
	fresh.bootstrap()
	fresh.write(tree{policyFile: files[policyFile]})
	fresh.replace(overlayDir+"/kustomization.yaml", "- SHARDGEN_ADOPT=false", "- SHARDGEN_SETTLE=1m")
	installed := fresh.commit()
	assert.NoError(t, installed.overlay.ErrorIfNotEqualLists(upgraded.overlay))
	assert.Equal(t, installed.parent("helm-controller"), upgraded.parent("helm-controller"))
	assert.Equal(t, installed.delivery.Spec.HealthCheckExprs, upgraded.delivery.Spec.HealthCheckExprs)

	again := r.bootstrap()
	assert.Empty(t, again.Changes)
	assert.Empty(t, again.Warnings)
}
