package report

import (
	"regexp"
	"slices"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// hunkGroup is the hunks that a set of objects has in common.
type hunkGroup struct{ objects, hunks []string }

var hunkHeader = regexp.MustCompile(`(?m)^@@ .* @@\n`)

func groupHunks(changes []run.Change) []hunkGroup {
	// Hunks count as the same if they differ only in the shard's own name and key.
	var order []string
	holders := map[string][]string{}
	verbatim := map[string]string{}
	for _, c := range changes {
		for _, hunk := range hunkHeader.Split(c.Diff, -1)[1:] {
			general := withoutKey(hunk, c)
			if holders[general] == nil {
				order = append(order, general)
			}
			holders[general] = append(holders[general], code(label(c)))
			verbatim[general] = hunk
		}
	}
	var groups []hunkGroup
	for _, hunk := range order {
		objects := slices.Compact(holders[hunk])
		if len(objects) == 1 {
			hunk = verbatim[hunk]
		}
		i := slices.IndexFunc(groups, func(g hunkGroup) bool { return slices.Equal(g.objects, objects) })
		if i < 0 {
			i = len(groups)
			groups = append(groups, hunkGroup{objects: objects})
		}
		groups[i].hunks = append(groups[i].hunks, hunk)
	}
	return groups
}

// withoutKey puts <key> where a shard's key stands as its key. A key such as
// "prod" or "helm" may also stand in the diff as a plain word.
func withoutKey(hunk string, c run.Change) string {
	if c.Key == "" {
		return hunk
	}
	before := []string{regexp.QuoteMeta(strings.TrimSuffix(c.Name, c.Key)), regexp.QuoteMeta(owner.KeyLabel) + `: "?`, flux.SelectorFlag + `=.*[=(]`}
	return regexp.MustCompile(`(`+strings.Join(before, "|")+`)`+regexp.QuoteMeta(c.Key)+`\b`).ReplaceAllString(hunk, "${1}<key>")
}
