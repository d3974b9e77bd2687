package report_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

func comment(t *testing.T, result *run.Result) string {
	t.Helper()
	return written(t, report.Run{Result: result}, report.Markdown)
}

func TestACommentSaysWhatHappensToWhichShard(t *testing.T) {
	text := comment(t, reconcile.Compare(
		revision(t, "shards: {names: [same, tuned, marked, old]}"),
		revision(t, "shards: {names: [same, tuned, marked, new], overrides: {tuned: {concurrent: 9}, marked: {patch: {spec: {minReadySeconds: 5}}}}}")))

	summary, _, _ := strings.Cut(text, "\n####")
	assert.Equal(t, "### shardgen\n\n"+
		"- **Restarted, one at a time:** `helm-controller-tuned`\n"+
		"- **Changed with no restart:** `helm-controller-marked`\n"+
		"- **Created:** `helm-controller-new`\n"+
		"- **Draining, and kept until no object needs it:** `helm-controller-old`\n", summary)
}

func TestAChangeCommonToAllShardsIsShownOnce(t *testing.T) {
	// The last keys also stand in the diff as plain words.
	for _, keys := range []string{"[shard1, shard10, shard2]", "['1', '2', '9']", "[helm, concurrent, key]"} {
		shards := "shards: {names: " + keys + "}"
		text := comment(t, reconcile.Compare(revision(t, shards), revision(t, shards, "concurrent: 9", "podLabels: {team: helm}", "patch: {metadata: {labels: {tier: key}}}")))

		assert.Equal(t, 1, strings.Count(text, "```diff"), text)
		assert.Regexp(t, `(?m)^\+ +- --concurrent=9$`, text)
		assert.Regexp(t, `(?m)^\+ +team: helm$`, text)
		assert.Contains(t, text, "sharding.fluxcd.io/key=<key>")
		assert.Contains(t, text, "name: helm-controller-<key>")
	}
}

func TestAChangeToOneShardIsShownApartUnderItsOwnKey(t *testing.T) {
	text := comment(t, reconcile.Compare(
		revision(t, "shards: {count: 2}"),
		revision(t, "shards: {count: 2, overrides: {shard1: {concurrent: 9}}}", "terminationGracePeriod: 1h")))

	sections := strings.Split(text, "\n#### ")[1:]
	require.Len(t, sections, 2)
	assert.Regexp(t, "^`helm-controller-shard0`, `helm-controller-shard1`\n(?s:.*)3600", sections[0])
	assert.Regexp(t, "^`helm-controller-shard1`\n(?s:.*)key=shard1\n(?s:.*)--concurrent=9", sections[1])
}

func TestAValueCannotCloseTheDiffsFence(t *testing.T) {
	text := comment(t, reconcile.Compare(revision(t, "shards: {count: 1}"), revision(t, "shards: {count: 1}", "env: {set: {NOTE: \"a\\n````\\n# b\"}}")))

	assert.Regexp(t, "\n`````diff\n(?s:.*) ````\n(?s:.*)\n`````\n$", text)
}

func TestTextFromTheInputsStaysTextInATable(t *testing.T) {
	const input = "`a` | <img> [b](c) *d* @team #1 www.example"
	fleet := revision(t, "shards: {count: 1}").Fleet
	fleet.Shards[0].Decisions = []shard.Decision{{Path: "field", Action: shard.Waived, Value: input, Reason: input}}
	var out strings.Builder
	require.NoError(t, report.Explain(&out, report.Markdown, fleet))

	asCode := "`` `a` \\| <img> [b](c) *d* @team #1 www.example ``"
	asProse := "\\`a\\` \\| \\<img\\> \\[b\\](c) \\*d\\* @&#8203;team \\#&#8203;1 www&#8203;.example"
	assert.Contains(t, out.String(), "\n| `field` | waived | "+asCode+" | "+asProse+" |  |\n")
}

func TestACommentFitsGitHubsLimit(t *testing.T) {
	var overrides []string
	for i := range 100 {
		overrides = append(overrides, fmt.Sprintf("shard%d: {concurrent: %d}", i, i+1))
	}
	for name, result := range map[string]*run.Result{
		"many diffs": reconcile.Compare(revision(t, "shards: {count: 0}"), revision(t, "shards: {count: 100, overrides: {"+strings.Join(overrides, ", ")+"}}")),
		"many moves": {Moves: moves(5000)},
	} {
		text := comment(t, result)
		assert.Less(t, len(text), 65_536, name)
		assert.Contains(t, text, "too long for a comment", name)
		assert.Zero(t, strings.Count(text, "```")%2, "%s: a fence is left open", name)
	}
}

func TestACommentLeadsWithItsWarnings(t *testing.T) {
	text := comment(t, &run.Result{Warnings: []string{"apply will refuse"}, Changes: []run.Change{created("a")}})

	assert.Contains(t, text, "### shardgen\n\n- **Warning:** apply will refuse\n- **Created:**")
}

func TestACommentCountsTheReleasesThatMayNotMoveYet(t *testing.T) {
	assert.Contains(t, comment(t, &run.Result{Left: moves(3)}), "- **May not move yet:** 3 releases\n")
}
