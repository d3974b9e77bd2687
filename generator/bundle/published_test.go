package bundle_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func TestAPublishedParentIsReadAsKubernetesReadsIt(t *testing.T) {
	for _, name := range append(slices.Clone(fixture.RealAIO), "flux-2.8.8.yaml") {
		t.Run(name, func(t *testing.T) {
			parent := helmParent(t, mustLoad(t, fixture.Real(t, name)))
			at := parent.At("")
			text, err := os.ReadFile(at.File)
			require.NoError(t, err)
			document, _, _ := strings.Cut(strings.Join(slices.Collect(strings.Lines(string(text)))[at.Line-1:], ""), "\n---")
			var want appsv1.Deployment
			require.NoError(t, yaml.UnmarshalStrict([]byte(document), &want))
			assert.Equal(t, &want, parent.Deployment)
		})
	}
}

func TestCozystacksTenantShardIsNotTakenForTheParent(t *testing.T) {
	dir := fixture.Real(t, "cozystack-v1.4.6")
	assert.Equal(t, "flux", helmParent(t, mustLoad(t, dir)).Name)
	for _, shard := range []string{filepath.Join(dir, "fluxcd-tenants.yaml"), fixture.Real(t, "operator-shard-live.yaml")} {
		_, err := mustLoad(t, shard).Parent(flux.HelmController, "")
		assert.Contains(t, inputtest.Only(t, err).Message, "as a parent")
	}
}
