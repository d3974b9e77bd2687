package process

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

// These run shardgen with the rights and the surroundings of its Job.

func TestTheShippedRightsCoverAdmissionAndEveryKind(t *testing.T) {
	const placement = `placement: {namespaces: [default], objects: all}`
	dir := install(t, two, placement, "controllers: [{name: helm-controller}, {name: source-controller}]")
	create := func(name string) string {
		chart := "{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: " + name + "}}"
		return must(t, box.Kubectl, "create", "-f", file(t, "repository.yaml", chart), "-o", "jsonpath={.metadata.labels}")
	}
	create("early")
	assert.NotContains(t, must(t, shardgen, asTheJob(t, dir)...), "forbidden")
	require.NoError(t, box.AwaitAdmission(t.Context()))
	assert.Contains(t, create("late"), keyLabel)
	assert.Empty(t, must(t, box.Kubectl, "get", "helmrepositories", "-o=name", "-l", "!"+keyLabel))

	assert.True(t, jobMay(t, "patch", "mutatingadmissionpolicies/shardgen-default"))
	assert.False(t, jobMay(t, "patch", "mutatingadmissionpolicies/other"))

	require.NoError(t, os.WriteFile(filepath.Join(dir, "policy.yaml"), []byte(fixture.PolicyText(two)), 0o600))
	must(t, shardgen, asTheJob(t, dir)...)
	assert.Empty(t, must(t, box.Kubectl, "get", "mutatingadmissionpolicies", "-o=name"))
}

func TestOnlyTheAdmissionComponentGrantsTheRightToItsPolicy(t *testing.T) {
	dir := install(t, two, placing)
	must(t, box.Kubectl, "create", "-f", file(t, "release.yaml", newRelease))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "policy.yaml"), []byte(fixture.PolicyText(two, "placement: {namespaces: [default], objects: all, intake: tenants}")), 0o600))
	out, code := run(t, shardgen, asTheJob(t, dir)...)
	assert.Equal(t, 1, code)
	assert.Contains(t, out, "components/admission")
	assert.Contains(t, must(t, box.Kubectl, "get", "helmrelease/web", "-o", "jsonpath={.metadata.labels}"), `:"shard`, "the moves do not depend on it")
}

func TestTheShippedRightsCoverHealingAndTheReleasedOnesAllElse(t *testing.T) {
	node := reset(t)
	dir := installOverlay(t, two)
	job := asTheJob(t, dir)
	const shard1 = "helm-controller-shard1"
	const impatient = "--ping-timeout=2s"
	grant := func(args ...string) {
		must(t, box.Kubectl, append([]string{"apply", "--server-side", "--force-conflicts"}, args...)...)
	}

	grant("-n", "gitops", "-f", "testdata/released-rbac.yaml")
	assert.NotContains(t, must(t, shardgen, job...), "forbidden")
	node.Break(t.Context(), "gitops", shard1, sandbox.Hung)
	out, code := run(t, shardgen, append(job, impatient)...)
	assert.Equal(t, 5, code, out)
	assert.Contains(t, out, "cannot be healed")

	grant("-k", dir)
	out, _ = run(t, shardgen, append(job, impatient)...)
	assert.Equal(t, 2, node.Starts(shard1), out)
	must(t, shardgen, job...)
}

func TestAPodWhoseInputsAreGoneStandsDown(t *testing.T) {
	dir := install(t, two)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "gitops", Name: "late"},
		Spec:       installed(t, "shardgen", &batchv1.CronJob{}).Spec.JobTemplate.Spec.Template.Spec,
	}
	require.NoError(t, box.Client.Create(t.Context(), pod))
	kubeconfig := jobKubeconfig(t, "gitops")
	// With its ConfigMaps gone, it has empty mounts and only the variables of its own spec.
	start := func() (string, int) {
		cmd := command(shardgen, pod.Spec.Containers[0].Args...)
		cmd.Env = []string{"KUBECONFIG=" + kubeconfig, "SHARDGEN_NAMESPACE=gitops", "SHARDGEN_POD=late", "SHARDGEN_CRONJOB=shardgen"}
		out, _ := cmd.CombinedOutput()
		return string(out), cmd.ProcessState.ExitCode()
	}
	out, code := start()
	assert.Equal(t, 2, code, "while its inputs are current, their loss is a fault\n%s", out)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "policy.yaml"), []byte(fixture.PolicyText("shards: {count: 3}")), 0o600))
	must(t, box.Kubectl, "-n", "gitops", "delete", "job/shardgen-upgrade", "--wait=false")
	must(t, box.Kubectl, "apply", "--server-side", "-k", dir)
	out, code = start()
	assert.Zero(t, code, out)
	assert.Contains(t, out, "superseded")
	assert.Empty(t, must(t, box.Kubectl, "-n", "gitops", "get", "deployments", "-o=name", "-l", "shardgen.dev/policy"))
}
