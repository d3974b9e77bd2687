package shard_test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func TestAShardKeepsTheDeploymentAnnotationsThatOtherToolsActOn(t *testing.T) {
	actedOn := labels.Set{
		"secret.reloader.stakater.com/reload":           "sops-age",
		"downscaler/exclude":                            "true",
		"polaris.fairwinds.com/cpuLimitsMissing-exempt": "true",
	}
	bookkeeping := labels.Set{
		"deployment.kubernetes.io/revision":                "7",
		"kubectl.kubernetes.io/last-applied-configuration": "{}",
		"kubernetes.io/change-cause":                       "upgrade",
		"kustomize.toolkit.fluxcd.io/ssa":                  "Ignore",
		"fluxcd.controlplane.io/profile":                   "large",
		"helm.sh/resource-policy":                          "keep",
		"argocd.argoproj.io/tracking-id":                   "flux:apps/Deployment",
		owner.ReconcileAnnotation:                          "disabled",
	}
	for name, resourceVersion := range map[string]string{"from a manifest": "", "from the cluster": "42"} {
		b := fixture.Bundle(t, onDeployment(func(d *deployment) {
			d.ResourceVersion = resourceVersion
			d.Annotations = labels.Merge(actedOn, bookkeeping)
		}))
		kept := maps.Clone(shardOf(t, b).Deployment.Annotations)
		delete(kept, owner.KeyLabelAnnotation)
		assert.EqualValues(t, actedOn, kept, name)
	}
}
