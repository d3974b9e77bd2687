package process

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

const (
	placing    = `placement: {namespaceSelector: "kubernetes.io/metadata.name=default", intake: tenants}`
	newRelease = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: web, labels: {" + keyLabel + ": tenants}}"
)

func install(t *testing.T, spec ...string) (dir string) {
	t.Helper()
	reset(t)
	return installOverlay(t, spec...)
}

// installOverlay writes one for a Flux in the namespace gitops, and applies it as it is.
func installOverlay(t *testing.T, spec ...string) (dir string) {
	t.Helper()
	manifests := strings.ReplaceAll(fixture.Text(t, "testdata/bundles/aio.yaml"), namespace, "gitops")
	must(t, box.Kubectl, "-n", namespace, "delete", "deployment/flux")
	must(t, box.Kubectl, "delete", "clusterrolebindings,clusterroles", "shardgen", "shardgen-placement", "shardgen-admission", "--ignore-not-found")
	require.NoError(t, box.Install(t.Context(), []byte(manifests)))
	dir = filepath.Join(t.TempDir(), "overlay")
	must(t, shardgen, "init", dir, "--image=registry.example/shardgen:v1", "--bundle", file(t, "flux.yaml", manifests), "--policy", file(t, "policy.yaml", fixture.PolicyText(spec...)))
	must(t, box.Kubectl, "apply", "--server-side", "-k", dir)
	return dir
}

func installed[T client.Object](t *testing.T, name string, into T) T {
	t.Helper()
	require.NoError(t, box.Client.Get(t.Context(), client.ObjectKey{Namespace: "gitops", Name: name}, into))
	return into
}

// jobKubeconfig returns a kubeconfig with the rights of the Job in a namespace.
func jobKubeconfig(t *testing.T, namespace string) string {
	t.Helper()
	config, err := clientcmd.LoadFromFile(box.Kubeconfig)
	require.NoError(t, err)
	token := strings.TrimSpace(must(t, box.Kubectl, "-n", namespace, "create", "token", "shardgen"))
	for user := range config.AuthInfos {
		config.AuthInfos[user] = &clientcmdapi.AuthInfo{Token: token}
	}
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, kubeconfig))
	return kubeconfig
}

// asTheJob returns the arguments that apply an overlay's inputs with the Job's own rights.
func asTheJob(t *testing.T, dir string) []string {
	t.Helper()
	return []string{"apply", "--check", "--kubeconfig", jobKubeconfig(t, "gitops"),
		"--bundle", filepath.Join(dir, "bundle.yaml"), "--policy", filepath.Join(dir, "policy.yaml")}
}

// jobMay asks the API server about a right of the Job's. A question that gets no answer fails the test.
func jobMay(t *testing.T, right ...string) bool {
	t.Helper()
	out, code := run(t, box.Kubectl, append([]string{"auth", "can-i", "--as=system:serviceaccount:gitops:shardgen"}, right...)...)
	require.Regexp(t, `(?m)^(yes|no)$`, out)
	return code == 0
}

func TestThePodsAreRestrictedAndAlike(t *testing.T) {
	install(t, two)
	periodic := installed(t, "shardgen", &batchv1.CronJob{}).Spec.JobTemplate.Spec.Template.Spec
	upgrade := installed(t, "shardgen-upgrade", &batchv1.Job{}).Spec.Template.Spec
	assert.Contains(t, periodic.Containers[0].Args, "--check")
	assert.NotContains(t, upgrade.Containers[0].Args, "--check")
	upgrade.Containers[0].Args = periodic.Containers[0].Args
	assert.Equal(t, periodic, upgrade)

	strict := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "strict-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}}
	require.NoError(t, box.Client.Create(t.Context(), strict))
	admit := func() error {
		return box.Client.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: strict.Name, Name: "run"}, Spec: periodic}, client.DryRunAll)
	}
	assert.NoError(t, admit())
	periodic.SecurityContext = nil
	assert.ErrorContains(t, admit(), "violates PodSecurity")
}

func TestAPodCanStartAndKnowItselfWithoutItsConfigMaps(t *testing.T) {
	install(t, two)
	pod := installed(t, "shardgen", &batchv1.CronJob{}).Spec.JobTemplate.Spec.Template.Spec
	optional := []*bool{pod.Containers[0].EnvFrom[0].ConfigMapRef.Optional}
	for _, volume := range pod.Volumes {
		if volume.ConfigMap != nil {
			optional = append(optional, volume.ConfigMap.Optional)
		}
	}
	assert.Equal(t, []*bool{new(true), new(true), new(true)}, optional)

	var inline []string
	for _, variable := range pod.Containers[0].Env {
		if variable.ValueFrom == nil || variable.ValueFrom.FieldRef != nil {
			inline = append(inline, variable.Name)
		}
	}
	assert.Subset(t, inline, []string{"SHARDGEN_NAMESPACE", "SHARDGEN_POD", "SHARDGEN_CRONJOB"})
}

func TestTheUpgradeJobHoldsUpItsCureForUnderEightMinutes(t *testing.T) {
	dir := install(t, two)
	job := installed(t, "shardgen-upgrade", &batchv1.Job{})
	var delivery kustomizev1.Kustomization
	require.NoError(t, yaml.UnmarshalStrict([]byte(read(t, filepath.Join(dir, "flux-kustomization.yaml"))), &delivery))

	deadline := time.Duration(*job.Spec.ActiveDeadlineSeconds) * time.Second
	assert.IsIncreasing(t, []time.Duration{0, lastTimeout(t, job.Spec.Template.Spec), deadline, delivery.GetTimeout(), 8 * time.Minute})
	assert.Equal(t, job.Namespace+"/"+job.Name, delivery.Spec.HealthChecks[0].Namespace+"/"+delivery.Spec.HealthChecks[0].Name)
	assert.Nil(t, job.Spec.TTLSecondsAfterFinished, "Flux would create it again")
}

// lastTimeout returns the --timeout that a pod's arguments give.
func lastTimeout(t *testing.T, pod corev1.PodSpec) time.Duration {
	t.Helper()
	flags := pflag.NewFlagSet("apply", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	timeout := flags.Duration("timeout", 0, "")
	require.NoError(t, flags.Parse(pod.Containers[0].Args))
	return *timeout
}

func TestAScheduledRunThatFailsDelaysNoOtherAndLeavesNoAlertBehind(t *testing.T) {
	install(t, two)
	cronJob := installed(t, "shardgen", &batchv1.CronJob{}).Spec
	job := cronJob.JobTemplate.Spec
	assert.Equal(t, "* * * * *", cronJob.Schedule)
	assert.Zero(t, *job.BackoffLimit)
	assert.Greater(t, *cronJob.StartingDeadlineSeconds, int64(60), "a long run is followed at once")
	assert.Less(t, *job.TTLSecondsAfterFinished, int32(15*60), "KubeJobFailed fires after 15 minutes")
	deadline := time.Duration(*job.ActiveDeadlineSeconds) * time.Second
	assert.Equal(t, 2*time.Minute, deadline-lastTimeout(t, job.Template.Spec), "the check's share")
}

func TestTheJobMayReadItsAnchorAndGiveItsStateAnOwner(t *testing.T) {
	install(t, two)
	for right, want := range map[string]bool{
		"get clusterroles/shardgen-default-anchor":            true,
		"delete clusterroles/shardgen-default-anchor":         false,
		"get clusterroles/admin":                              false,
		"patch leases -n gitops":                              true,
		"patch configmaps -n gitops":                          true,
		"delete configmaps/shardgen-default-state -n gitops":  true,
		"delete configmaps/shardgen-default-state -n default": false,
		"delete configmaps/other -n gitops":                   false,
	} {
		assert.Equal(t, want, jobMay(t, strings.Fields(right)...), right)
	}
}

func TestOnlyThePlacementComponentGrantsTheRightToMoveReleases(t *testing.T) {
	dir := install(t, two)
	must(t, box.Kubectl, "create", "-f", file(t, "release.yaml", newRelease))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "policy.yaml"), []byte(fixture.PolicyText(two, "placement: {namespaces: [default], intake: tenants}")), 0o600))
	out, code := run(t, shardgen, asTheJob(t, dir)...)
	assert.Equal(t, 1, code)
	assert.Contains(t, out, "components/placement")
}

func TestTheShippedRightsCoverCreatingPlacingAndPruning(t *testing.T) {
	dir := install(t, two, placing, "controllers: [{name: helm-controller}, {name: source-controller}]")
	must(t, box.Kubectl, "create", "-f", file(t, "release.yaml", newRelease))
	out := must(t, shardgen, asTheJob(t, dir)...)
	assert.Contains(t, out, "moved default")
	assert.NotContains(t, out, "forbidden")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "policy.yaml"), []byte(fixture.PolicyText("shards: {count: 1}")), 0o600))
	assert.Contains(t, must(t, shardgen, asTheJob(t, dir)...), "source-controller-shard1 deleted")
	assert.False(t, jobMay(t, "get", "secrets", "-n", "gitops"))
	assert.False(t, jobMay(t, "create", "deployments", "-n", "default"))
}
