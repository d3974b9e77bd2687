//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/run"
)

const (
	shard2 = "helm-controller-shard2"
	three  = "shards: {count: 3}"
	// workers is helm-controller's default --concurrent.
	workers = 4
)

// lab is stock Flux with patched parents, where a scenario times each run of shardgen itself.
type lab struct {
	cluster
	charts charts
}

func newLab(t *testing.T) lab {
	c := connectReal(t)
	c.loadFlux(stockBundle)
	dir := fixture.WithParentPatches(t, fixture.Real(t, stockBundle), fixture.Policy(t, two, allThree))
	c.shell(repository{dir: dir}, `cat >>kustomization.yaml <<END
- target: {kind: Deployment, name: helm-controller}
  patch: '- {op: add, path: /spec/template/spec/containers/0/args/-, value: --feature-gates=ExternalArtifact=true}'
END`)
	manifests := fixture.Kustomize(t, dir)
	require.NoError(t, os.WriteFile(filepath.Join(c.dir, "bundle.yaml"), manifests, 0o600))
	c.startFlux(manifests)
	return lab{c, c.serveCharts()}
}

// scenario runs one that stands alone, so that the next runs even if it fails.
func (l lab) scenario(name string, run func(lab)) {
	l.Run(name, func(t *testing.T) { run(lab{l.in(t), l.charts}) })
}

func (l lab) setPolicy(spec ...string) {
	spec = append(spec, "probes: {startup: {period: 1s}}")
	require.NoError(l, os.WriteFile(filepath.Join(l.dir, "policy.yaml"), []byte(fixture.PolicyText(spec...)), 0o600))
}

// converge applies a policy that must work.
func (l lab) converge(spec ...string) {
	l.Helper()
	l.setPolicy(spec...)
	require.Zero(l, l.run("apply", "--retry", "--settle=3s").code)
}

// result is the output of apply or diff.
type result struct {
	run.Result
	Error string            `json:"error"`
	Check *reconcile.Status `json:"check"`
	code  int
}

func (r result) change(name string) run.Change {
	if i := slices.IndexFunc(r.Changes, func(c run.Change) bool { return c.Name == name && c.Kind == "Deployment" }); i >= 0 {
		return r.Changes[i]
	}
	return run.Change{}
}

func (l lab) run(args ...string) result {
	l.Helper()
	return l.start(args...)()
}

// start runs apply or diff in the background, and returns the function that waits for it.
func (l lab) start(args ...string) (wait func() result) {
	finish := l.launch(append(args, "--bundle=bundle.yaml", "--policy=policy.yaml")...)
	return func() (r result) {
		l.Helper()
		r.code = finish(&r)
		for _, change := range r.Changes {
			if change.Action != run.Unchanged {
				l.Logf("%s/%s %s: %s %s", change.Kind, change.Name, change.Action, change.Reason, change.Failure)
			}
		}
		if r.Check != nil {
			l.logProblems(*r.Check)
		}
		return r
	}
}

func (c cluster) status(args ...string) (s reconcile.Status, code int) {
	c.Helper()
	code = c.launch(append([]string{"status"}, args...)...)(&s)
	c.logProblems(s)
	return s, code
}

func (c cluster) logProblems(s reconcile.Status) {
	c.Helper()
	for _, p := range s.Problems {
		c.Logf("%s is %s, with %d objects: %s. Next: %s", p.Subject, p.Verdict, len(p.Objects), p.Cause, p.NextStep)
	}
}

func (c cluster) launch(args ...string) (finish func(output any) (code int)) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(c.Context(), filepath.Join(c.dir, "shardgen"), append(args, "--output=json", "--kubeconfig="+c.kubeconfig)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, &stdout, &stderr
	began := time.Now()
	require.NoError(c, cmd.Start())
	return func(output any) int {
		c.Helper()
		err := cmd.Wait()
		c.Logf("shardgen %s: %s after %s\n%s", strings.Join(args, " "), cmd.ProcessState, since(began), &stderr)
		require.NoError(c, json.Unmarshal(stdout.Bytes(), output), "the command ended with: %v", err)
		return cmd.ProcessState.ExitCode()
	}
}

func since(t time.Time) time.Duration { return time.Since(t).Round(100 * time.Millisecond) }

// verdicts returns those of the controllers, by Deployment.
func verdicts(s reconcile.Status) map[string]health.Verdict {
	all := map[string]health.Verdict{}
	for _, row := range slices.Concat(s.Shards, s.Others) {
		all[row.Name] = row.Verdict
	}
	return all
}

// named returns the objects that a status has under a verdict.
func named(s reconcile.Status, verdict health.Verdict) (names []string) {
	for _, p := range s.Problems {
		for _, o := range p.Objects {
			if p.Verdict == verdict {
				names = append(names, o.Kind+"/"+o.Namespace+"/"+o.Name)
			}
		}
	}
	return names
}

// release is a HelmRelease of testdata/app. values and spec are the insides of YAML maps.
type release struct{ tenant, name, key, interval, values, spec string }

func (r release) String() string { return "HelmRelease/" + r.tenant + "/" + r.name }

// create makes releases, and what their tenants need. No applier owns their keys.
func (l lab) create(releases ...release) {
	l.Helper()
	var tenants, manifests []byte
	for _, r := range releases {
		tenants = fmt.Appendf(tenants, `---
{apiVersion: v1, kind: Namespace, metadata: {name: %s}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts, namespace: %[1]s}, spec: {interval: 10m, url: %q}}
`, r.tenant, l.charts.url)
		labels := ""
		if r.key != "" {
			labels = keyLabel + ": " + r.key
		}
		manifests = fmt.Appendf(manifests, `---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %s, namespace: %s, labels: {%s}}
spec: {interval: %s, values: {%s}, %s}
`, r.name, r.tenant, labels, cmp.Or(r.interval, "1m"), r.values, cmp.Or(r.spec, fromCharts))
	}
	l.apply(tenants)
	l.must(manifests, l.kubectlPath, "create", "-f", "-")
}

const fromCharts = "chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}"

func (l lab) install(releases ...release) {
	l.Helper()
	l.create(releases...)
	l.awaitReleases("to be Ready", object.isReady, releases...)
}

func (l lab) read(r release) object { return l.object(helmReleases, r.tenant, r.name) }

func (l lab) awaitReleases(what string, passes func(object) bool, releases ...release) {
	l.Helper()
	for _, r := range releases {
		l.await(r.String()+" "+what, func() bool { return passes(l.read(r)) })
	}
}

func inFlight(o object) bool { return strings.HasPrefix(o.ready().Message, "Running '") }
func gone(o object) bool     { return o.UID == "" }

// remove starts to delete releases.
func (l lab) remove(releases ...release) {
	l.Helper()
	for _, r := range releases {
		require.NoError(l, l.dynamic().Resource(helmReleases).Namespace(r.tenant).Delete(l.Context(), r.name, metav1.DeleteOptions{}))
	}
}

func (l lab) patch(r release, patch string) {
	l.Helper()
	_, err := l.dynamic().Resource(helmReleases).Namespace(r.tenant).
		Patch(l.Context(), r.name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(l, err)
}

// spreadOver returns one release each for new tenants, so many to a key.
func spreadOver(prefix string, shards, each int) (releases []release) {
	for i := range shards * each {
		releases = append(releases, release{tenant: fmt.Sprintf("%s-%d", prefix, i), name: "app", key: fmt.Sprintf("shard%d", i%shards)})
	}
	return releases
}

// copies returns a release so many times, under different names.
func (r release) copies(count int) (releases []release) {
	for i := range count {
		releases = append(releases, r)
		releases[i].name += fmt.Sprint(i)
	}
	return releases
}
