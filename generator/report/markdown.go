package report

import (
	"regexp"
	"slices"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/internal/redact"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
)

// maxComment leaves room under GitHub's limit of 65,536 characters.
const maxComment = 60_000

// changesAsMarkdown writes a pull request comment: what happens to which
// shards, and then each hunk of the diff once.
func (p *page) changesAsMarkdown(result *reconcile.Result) {
	p.line("### shardgen\n")
	if !result.Changed() {
		p.line("No shard changes.")
	}
	var effects []string
	byEffect := map[string][]string{}
	for _, c := range result.Changes {
		if effect := effectOf(c); effect != "" {
			if byEffect[effect] == nil {
				effects = append(effects, effect)
			}
			byEffect[effect] = append(byEffect[effect], code(label(c)))
		}
	}
	for _, effect := range effects {
		p.line("- **%s:** %s", effect, strings.Join(byEffect[effect], ", "))
	}
	for _, tenant := range byTenant(result.Moves) {
		p.line("- **Moved:** %s", prose(tenant))
	}
	for _, group := range groupHunks(result.Changes) {
		text := redact.Passwords(strings.Join(group.hunks, "...\n"))
		if p.Len()+len(text) > maxComment {
			p.line("\nThe rest is too long for a comment; run `shardgen diff` to see it.")
			return
		}
		fence := strings.Repeat("`", max(3, longestTicks(text)+1))
		p.line("\n#### %s\n\n%sdiff\n%s%s", strings.Join(group.objects, ", "), fence, text, fence)
	}
}

func effectOf(c reconcile.Change) string {
	switch {
	case c.Action == reconcile.Created:
		return "Created"
	case c.Restarts:
		return "Restarted, one at a time"
	case c.Action == reconcile.Configured:
		return "Changed with no restart"
	case c.Action == reconcile.Deleted && c.Key != "":
		return "Drained, then deleted"
	case c.Action == reconcile.Deleted:
		return "Deleted"
	case c.Action == reconcile.Skipped:
		return "Left (" + prose(c.Reason) + ")"
	}
	return ""
}

func label(c reconcile.Change) string {
	if c.Key != "" {
		return c.Name
	}
	return c.Kind + "/" + c.Name
}

// hunkGroup is the hunks that a set of objects has in common.
type hunkGroup struct{ objects, hunks []string }

var hunkHeader = regexp.MustCompile(`(?m)^@@ .* @@\n`)

func groupHunks(changes []reconcile.Change) []hunkGroup {
	// Hunks count as the same if they differ only in the shard's own name and key.
	var order []string
	holders, verbatim := map[string][]string{}, map[string]string{}
	for _, c := range changes {
		for _, hunk := range hunkHeader.Split(c.Diff, -1)[1:] {
			general := hunk
			if c.Key != "" {
				general = regexp.MustCompile(`\b`+regexp.QuoteMeta(c.Key)+`\b`).ReplaceAllLiteralString(hunk, "<key>")
			}
			if holders[general] == nil {
				order = append(order, general)
			}
			holders[general], verbatim[general] = append(holders[general], code(label(c))), hunk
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
			i, groups = len(groups), append(groups, hunkGroup{objects: objects})
		}
		groups[i].hunks = append(groups[i].hunks, hunk)
	}
	return groups
}

var (
	ticks  = regexp.MustCompile("`+")
	markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|~&#!$:]")
)

func longestTicks(s string) (longest int) {
	for _, run := range ticks.FindAllString(s, -1) {
		longest = max(longest, len(run))
	}
	return longest
}

// code shows text from the inputs as a code span that it cannot close.
func code(s string) string {
	fence := strings.Repeat("`", longestTicks(s)+1)
	if len(fence) > 1 {
		s = " " + s + " "
	}
	return fence + flat(s) + fence
}

func cell(s string) string {
	if s == "" {
		return ""
	}
	return strings.ReplaceAll(code(s), "|", `\|`)
}

// prose shows text from the inputs with no markup, link or mention taking effect.
func prose(s string) string {
	escaped := markup.ReplaceAllString(flat(redact.Passwords(s)), `\$0`)
	return strings.ReplaceAll(escaped, "@", "@&#8203;")
}
