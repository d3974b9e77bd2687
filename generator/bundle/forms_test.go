package bundle_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

const crd = "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: things.example.com\n"

func TestAnEncodingChangesNothingNotEvenALineNumber(t *testing.T) {
	clean := stock(t) + crd
	want := mustRead(t, clean)
	for name, text := range inputtest.Encodings(t, clean) {
		t.Run(name, func(t *testing.T) { assert.Equal(t, want, mustRead(t, text)) })
	}
}

func TestALayoutChangesNothing(t *testing.T) {
	for _, clean := range []string{aio(t), stock(t) + crd} {
		want := content(t, mustRead(t, clean))
		for name, text := range inputtest.Layouts(t, clean) {
			t.Run(name, func(t *testing.T) {
				b := mustRead(t, text)
				helmParent(t, b)
				assert.Equal(t, want, content(t, b))
			})
		}
	}
}

func TestAnchorsMergeKeysAndQuotedNumbersMeanWhatTheySpellOut(t *testing.T) {
	parent := func(fields string) *appsv1.Deployment {
		return helmParent(t, mustRead(t, deployment("name: flux, namespace: ns", runsHelm+", "+fields))).Deployment
	}
	want := parent("livenessProbe: {tcpSocket: {port: 9440}, periodSeconds: 5}, readinessProbe: {tcpSocket: {port: 9440}, periodSeconds: 2}")
	assert.Equal(t, want, parent("livenessProbe: &live {tcpSocket: {port: 9440}, periodSeconds: 5}, readinessProbe: {<<: *live, periodSeconds: 2}"))
	assert.Equal(t, want, parent("livenessProbe: {tcpSocket: {port: '9440'}, periodSeconds: '5'}, readinessProbe: {tcpSocket: {port: 9440}, periodSeconds: 2}"))
}

func TestWhatKubectlGetPrintsGivesTheSameParentAsItsManifest(t *testing.T) {
	parent := func(name string) *appsv1.Deployment {
		return helmParent(t, mustRead(t, fixture.Text(t, "generator/bundle/testdata/"+name))).Deployment
	}
	manifest := parent("manifest.yaml")
	live := parent("kubectl-get.yaml")
	assert.Equal(t, manifest.ObjectMeta, live.ObjectMeta)
	assert.Equal(t, manifest.Spec.Template, live.Spec.Template)
}

func TestAValueThatAManifestSpellsOutIsKeptThoughItIsTheDefault(t *testing.T) {
	parent := helmParent(t, mustRead(t, deployment("name: flux, namespace: ns", runsHelm+", livenessProbe: {timeoutSeconds: 1}")))
	assert.EqualValues(t, 1, parent.Spec.Template.Spec.Containers[0].LivenessProbe.TimeoutSeconds)
}

func TestAnAmbiguousBundleIsRefusedWithItsCause(t *testing.T) {
	parent := deployment("name: flux, namespace: ns", runsHelm)
	for name, c := range map[string]struct{ text, at, says string }{
		"a duplicate key":     {parent + "      containers: []\n", "containers: []", `duplicate key "containers", first set on line 8`},
		"a stray ---":         {parent + "---\nstatus: {}\n", "status", `no "---" stands inside an object`},
		"a nameless object":   {parent + "---\napiVersion: v1\nkind: Service\n", "apiVersion: v1", "this Service has no metadata.name"},
		"an error page":       {"404: Not Found\n", "404", "has no apiVersion and kind"},
		"a kustomization":     {"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", "apiVersion", "pass its folder"},
		"a cut in a bracket":  {strings.TrimSuffix(parent, "}\n"), "containers:", "cut short"},
		"a cut in a List":     {"apiVersion: v1\nitems:\n- apiVersion: apps/v1\n", "apiVersion: v1", "cut short"},
		"a cut in JSON":       {`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"ns"}}` + "\n" + `{"apiVersion":"apps/`, "apps/", "cut short"},
		"a List with no list": {"apiVersion: v1\nkind: List\nitems: {a: b}\n", "apiVersion", "this List has no metadata.name"},
	} {
		t.Run(name, func(t *testing.T) {
			got := refusal(t, c.text)
			assert.Equal(t, inputtest.LineOf(t, c.text, c.at), got.Line)
			assert.Contains(t, got.String(), c.says)
		})
	}
}

func TestAMissingMarkerIsNoticedEvenAfterACRD(t *testing.T) {
	_, err := read(crd + strings.TrimPrefix(deployment("name: flux, namespace: ns", runsHelm), "---\n"))
	assert.Contains(t, inputtest.Problems(t, err)[0].Remedy, `put a "---" line between`)
}

func TestABundleCutOffBeforeItsControllerSaysSo(t *testing.T) {
	text := crd + "---\n" + aio(t)
	for _, next := range []string{"---", "metadata:", "apiVersion: apps/v1", "- name: helm-controller"} {
		before, _, _ := strings.Cut(text, next)
		assert.Contains(t, refusal(t, before).Remedy, "cut short", next)
	}
}

func padded(text string, size int) string { return text + strings.Repeat("#", size-len(text)) }

func TestABundleMayReachTheSizeLimitButNotPassIt(t *testing.T) {
	text := padded(aio(t)+"---\n", 16<<20)
	helmParent(t, mustRead(t, text))
	assert.Contains(t, refusal(t, text+"#").Message, "limit of 16 MiB")
}

func TestNestingAndAliasesAreLimitedAcrossDocuments(t *testing.T) {
	const object = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	assert.Contains(t, refusal(t, object+"data: "+strings.Repeat("[", 200)+strings.Repeat("]", 200)).Message, "limit of 100 levels")
	assert.Contains(t, refusal(t, object+inputtest.AliasBomb(12)).Message, "limit of 100000 values")

	modest := object + inputtest.AliasBomb(4)
	helmParent(t, mustRead(t, aio(t)+modest))
	_, err := read(strings.Repeat(modest, 1000))
	assert.Contains(t, inputtest.Problems(t, err)[0].Message, "limit of 100000 values")
}

func TestAWhollyWrongBundleGetsAShortAnswer(t *testing.T) {
	for _, text := range []string{strings.Repeat("---\nword\n", 50_000), "kind: List\nitems:\n" + strings.Repeat("- word\n", 50_000)} {
		_, err := read(text)
		assert.Len(t, inputtest.Problems(t, err), 101)
	}
}

func FuzzRead(f *testing.F) {
	small := deployment("name: flux, namespace: ns", runsHelm+", livenessProbe: &p {tcpSocket: {port: 1}}, readinessProbe: {<<: *p}")
	f.Add(small)
	f.Add(crd + small + "---\n{apiVersion: v1, kind: Service, metadata: {name: a}}\n")
	f.Add(fixture.Text(f, "generator/bundle/testdata/kubectl-get.yaml"))
	f.Add(inputtest.Layouts(f, small)["a List in JSON"])
	f.Add(inputtest.Encodings(f, small)["UTF-16 BE"])
	f.Fuzz(func(t *testing.T, text string) {
		b, err := read(text)
		var parent *bundle.Deployment
		if err == nil {
			parent, err = b.Parent(flux.HelmController, "")
		}
		if err != nil {
			for _, got := range inputtest.Problems(t, err) {
				require.LessOrEqual(t, got.Line, inputtest.MostLines(text), got)
			}
			return
		}
		require.NotNil(t, flux.Container(&parent.Spec.Template.Spec, flux.HelmController))
		require.NotEmpty(t, parent.Namespace)
		require.Positive(t, parent.At("spec.template").Line)

		written, err := json.Marshal(parent)
		require.NoError(t, err)
		again, err := json.Marshal(helmParent(t, mustRead(t, string(written))))
		require.NoError(t, err)
		require.JSONEq(t, string(written), string(again), "a parent reads back as itself")
	})
}
