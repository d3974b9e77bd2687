package process

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func TestARunStampsTheClockAndSoundsAnAlarmThatNobodyJudges(t *testing.T) {
	dir := install(t, two)
	kubectl := func(args ...string) string { return must(t, box.Kubectl, append([]string{"-n", "gitops"}, args...)...) }
	job := append(asTheJob(t, dir), "--check=false", "--namespace=gitops", "--cronjob=shardgen")
	assert.NotContains(t, must(t, shardgen, job...), "alarm", "an overlay may have none")

	kubectl("apply", "-f", filepath.Join(dir, "base/components/health/health.yaml"), "-f", filepath.Join(dir, "base/components/health/clock.yaml"))
	judged := func(ago time.Duration) {
		const ready = `{"status": {"conditions": [{"type": "Ready", "status": "True", "reason": "Judged", "message": "", "lastTransitionTime": %q}]}}`
		kubectl("patch", "kustomization/shardgen-health", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(ready, time.Now().Add(-ago).Format(time.RFC3339)))
	}
	afterARun := func() string {
		_, _ = run(t, shardgen, job...)
		return kubectl("get", "kustomization/shardgen-health", "-o=jsonpath={.status.conditions[*]['status', 'message']}")
	}

	began := time.Now().Truncate(time.Second)
	judged(time.Hour)
	assert.Contains(t, afterARun(), "True", "the run succeeded")
	stamp, err := time.Parse(time.RFC3339, kubectl("get", "kustomization/shardgen-clock", `-o=jsonpath={.metadata.annotations.shardgen\.dev/last-run}`))
	require.NoError(t, err)
	assert.WithinRange(t, stamp, began, time.Now())

	require.NoError(t, os.WriteFile(filepath.Join(dir, "policy.yaml"), []byte(fixture.PolicyText(two, "concurent: 4")), 0o600))
	judged(time.Minute)
	assert.Contains(t, afterARun(), "True", "kustomize-controller is still the judge")
	judged(time.Hour)
	assert.Regexp(t, `(?s)^False kustomize-controller has stopped judging.*concurent`, afterARun())
}
