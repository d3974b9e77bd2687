package bundle_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

const file = "bundle.yaml"

func aio(t fixture.T) string   { return fixture.Text(t, "testdata/bundles/aio.yaml") }
func stock(t fixture.T) string { return fixture.Text(t, "testdata/bundles/stock.yaml") }

func read(text string) (*bundle.Bundle, error) { return bundle.Read(file, strings.NewReader(text)) }

func mustRead(t *testing.T, text string) *bundle.Bundle {
	t.Helper()
	b, err := read(text)
	require.NoError(t, err)
	return b
}

func helmParent(t *testing.T, b *bundle.Bundle) *bundle.Deployment {
	t.Helper()
	parent, err := b.Parent(flux.HelmController, "")
	require.NoError(t, err)
	return parent
}

// refusal returns why a text gives no parent for helm-controller.
func refusal(t *testing.T, text string) problem.Problem {
	t.Helper()
	b, err := read(text)
	if err == nil {
		_, err = b.Parent(flux.HelmController, "")
	}
	return inputtest.Only(t, err)
}

// content is a bundle without its name and its line numbers.
func content(t *testing.T, b *bundle.Bundle) string {
	t.Helper()
	text, err := json.MarshalIndent(bundle.Bundle{Deployments: b.Deployments, Services: b.Services}, "", " ")
	require.NoError(t, err)
	return string(text)
}

// deployment returns a document with one container. The metadata and the container are in flow style, without braces.
func deployment(metadata, container string) string {
	return "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {" + metadata + "}\nspec:\n  template:\n    spec:\n      containers:\n      - {name: manager, " + container + "}\n"
}

const runsHelm = "image: example/helm-controller:v1"

func TestTheParentIsFoundByWhatItRuns(t *testing.T) {
	decoy := deployment("name: helm-controller, namespace: ns", "image: example/nginx")
	parent := deployment("name: anything, namespace: ns", runsHelm)
	for _, text := range []string{decoy + parent, parent + decoy} {
		assert.Equal(t, "anything", helmParent(t, mustRead(t, text)).Name)
	}
}

func TestControllersShareAParentOnlyInTheAllInOneLayout(t *testing.T) {
	together := mustRead(t, aio(t))
	apart := mustRead(t, stock(t))
	for _, controller := range []string{flux.HelmController, flux.SourceController} {
		parent, err := together.Parent(controller, "")
		require.NoError(t, err)
		assert.Same(t, together.Deployments[0], parent)
		parent, err = apart.Parent(controller, "")
		require.NoError(t, err)
		assert.Equal(t, controller, parent.Name)
	}
}

func TestAShardIsNeverAParent(t *testing.T) {
	parent := deployment("name: parent, namespace: ns", runsHelm+", args: ['--watch-label-selector=sharding.fluxcd.io/key notin (a)']")
	for _, shard := range []string{
		deployment("name: shard, namespace: ns", runsHelm+", args: [--watch-label-selector=sharding.fluxcd.io/key=a]"),
		deployment("name: shard, namespace: ns", runsHelm+", args: [--watch-label-selector, 'sharding.fluxcd.io/key in (a,b)']"),
		deployment("name: shard, namespace: ns, labels: {sharding.fluxcd.io/role: shard}", runsHelm),
	} {
		assert.Equal(t, "parent", helmParent(t, mustRead(t, shard+parent)).Name)
		assert.Contains(t, refusal(t, shard).Message, "no Deployment runs helm-controller as a parent")
	}
}

func TestTwoCandidatesAreRefusedWithAChoiceThatWorks(t *testing.T) {
	for _, second := range []string{"name: other, namespace: ns", "name: flux, namespace: other"} {
		text := deployment("name: flux, namespace: ns", runsHelm) + deployment(second, runsHelm)
		got := refusal(t, text)
		b := mustRead(t, text)
		for _, d := range b.Deployments {
			assert.Contains(t, got.Message, d.Namespace+"/"+d.Name+" ("+d.At("").String()+")")
		}
		choice := regexp.MustCompile(`parent: ([^}]+)`).FindStringSubmatch(got.Remedy)
		require.NotNil(t, choice, got.Remedy)
		parent, err := b.Parent(flux.HelmController, choice[1])
		require.NoError(t, err)
		assert.Same(t, b.Deployments[0], parent)
	}
}

func TestACopyOfTheParentCanOnlyBeRemoved(t *testing.T) {
	assert.Equal(t, "the bundle holds it twice: remove one copy", refusal(t, aio(t)+"---\n"+aio(t)).Remedy)
}

func TestAChoiceThatMatchesNothingListsTheCandidates(t *testing.T) {
	b := mustRead(t, deployment("name: a, namespace: ns", runsHelm)+deployment("name: b, namespace: ns", runsHelm))
	_, err := b.Parent(flux.HelmController, "c")
	assert.Contains(t, inputtest.Only(t, err).Remedy, "one of ns/a, ns/b")
}

func TestAFaultInADeploymentCountsOnlyIfItIsTheParent(t *testing.T) {
	text := deployment("name: helm, namespace: ns", runsHelm) +
		deployment("name: app, namespace: ns", "image: nginx, fromTheFuture: 1") +
		deployment("name: source, namespace: ns", "image: source-controller, livenesProbe: {}")
	b := mustRead(t, text)
	assert.Equal(t, "helm", helmParent(t, b).Name)
	_, err := b.Parent(flux.SourceController, "")
	got := inputtest.Only(t, err)
	assert.Equal(t, problem.Position{File: file, Line: inputtest.LineOf(t, text, "livenesProbe")}, got.Position)
	assert.Equal(t, `did you mean "livenessProbe"?`, got.Remedy)
}

func TestAParentNeedsANamespace(t *testing.T) {
	assert.Contains(t, refusal(t, deployment("name: flux", runsHelm)).Message, "has no namespace")
	assert.Contains(t, refusal(t, deployment("name: flux, namespace: Git Ops", runsHelm)).Message, "is not a namespace")
}

func TestANamespaceIsGivenOnlyToWhatHasNone(t *testing.T) {
	b := mustRead(t, deployment("name: flux", runsHelm)+deployment("name: source, namespace: own", "image: source-controller")+
		"---\n{apiVersion: v1, kind: Service, metadata: {name: a}}\n---\n{apiVersion: v1, kind: VMPodScrape, metadata: {name: a}}")
	b.SetNamespace("gitops")
	assert.Equal(t, []string{"gitops", "own", "gitops", "gitops"},
		[]string{helmParent(t, b).Namespace, b.Deployments[1].Namespace, b.Services[0].Namespace, b.Neighbours[0].Namespace})
}

func TestAParentsFieldsKnowTheirLines(t *testing.T) {
	at := helmParent(t, mustRead(t, aio(t))).At("spec.template.spec.containers[helm-controller].args[--concurrent]")
	assert.Equal(t, problem.Position{File: file, Line: inputtest.LineOf(t, aio(t), "--concurrent")}, at)
}

func TestServicesAreKeptButForThoseThatShardgenMade(t *testing.T) {
	b := mustRead(t, `
{apiVersion: v1, kind: Service, metadata: {name: shipped}, spec: {selector: {app: flux}, fromTheFuture: 1}}
---
{apiVersion: v1, kind: Service, metadata: {name: generated, labels: {app.kubernetes.io/managed-by: shardgen}}}
---
{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: another-kind}}
`)
	require.Len(t, b.Services, 1)
	assert.Equal(t, "shipped", b.Services[0].Name)
	assert.Equal(t, map[string]string{"app": "flux"}, b.Services[0].Spec.Selector)
}
