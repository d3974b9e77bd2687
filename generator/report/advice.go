package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/flux-shardgen/shardgen/generator/advice"
	"github.com/flux-shardgen/shardgen/generator/report/terminal"
)

// Advice writes what a watch of Flux found, as Text or JSON.
func Advice(w io.Writer, format Format, colour bool, found *advice.Report) error {
	if format == JSON {
		return writeJSON(w, found)
	}
	var out page
	paint := palette(colour)
	for _, f := range found.Controllers {
		out.measurements(f)
	}
	for _, gap := range found.Gaps {
		out.line("%s %s\n  Next: %s\n", paint.paint(terminal.Yellow, "Not read:"), gap.Cause, gap.Remedy)
	}
	for _, f := range found.Controllers {
		for _, cure := range f.Advice {
			out.cure(f, cure, paint)
		}
	}
	if found.Policy != "" {
		out.line(`Save this as policy.yaml, and install it with "%s":`, found.Install)
		out.block(found.Policy)
	}
	if found.Forecast != nil {
		out.forecast(found.Forecast)
	}
	out.conclusion(found, paint)
	return out.flush(w)
}

func nameOf(f advice.Finding) string {
	if strings.Contains(f.Deployment, f.Controller) {
		return f.Namespace + "/" + f.Deployment
	}
	return f.Namespace + "/" + f.Deployment + " (" + f.Controller + ")"
}

const notRead = "not read"

func (p *page) measurements(f advice.Finding) {
	row := func(label, text string) { p.line("  %-9s%s", label, text) }
	if work := f.Work; work != nil {
		p.line("%s: %s of %s, %d in flight", nameOf(f), count(work.Objects, "object"), count(work.Tenants, "tenant"), work.InFlight)
	} else {
		p.line("%s", nameOf(f))
	}
	if q := f.Queue; q != nil {
		row("Wait", fmt.Sprintf("%.1fs for a worker, with up to %d queued (%s)", q.WaitSeconds, q.Queued, q.Kind))
		row("Workers", fmt.Sprintf("%s %.1f of %d busy", shareBar(q.Busy/float64(q.Workers)), q.Busy, q.Workers))
	} else {
		row("Workers", notRead)
	}
	row("CPU", describeUse(f.CPU, func(cores float64) string { return fmt.Sprintf("%.0fm", 1000*cores) }))
	memory := describeUse(f.Memory, advice.Bytes)
	if !f.Killed.IsZero() {
		memory += "; killed for memory at " + f.Killed.Format(time.RFC3339)
	}
	row("Memory", memory)
	label := "Tenants"
	for _, tenant := range f.Heaviest {
		row(label, fmt.Sprintf("%s %.0f%% %s", shareBar(tenant.Share), 100*tenant.Share, tenant.Tenant))
		label = ""
	}
	if d := f.Dependencies; d != nil {
		row("Chains", fmt.Sprintf("%s waited for dependsOn, and looked again every %.0fs", count(d.Waiting, "object"), d.RetrySeconds))
		var chains []string
		for _, chain := range d.Chains {
			chains = append(chains, strings.Join(chain, " > "))
		}
		p.list("           ", chains)
	}
	p.line("")
}

func shareBar(share float64) string { return terminal.Bar(int64(100*share), 100) }

func describeUse(use advice.Use, unit func(float64) string) string {
	switch {
	case use.Used == nil:
		return notRead
	case use.Limit == 0:
		return unit(*use.Used) + ", with no limit"
	}
	return fmt.Sprintf("%s %s of %s", shareBar(use.Share()), unit(*use.Used), unit(use.Limit))
}

var cureTitles = map[advice.Action]string{
	advice.Workers: "More workers",
	advice.Memory:  "More memory",
	advice.CPU:     "More CPU",
	advice.Requeue: "Sooner retries",
	advice.Shard:   "Shards",
}

func (p *page) cure(f advice.Finding, cure advice.Advice, paint palette) {
	p.line("%s for %s: %s.", paint.paint(terminal.Red, cureTitles[cure.Action]), nameOf(f), cure.Reason)
	text := cmp.Or(cure.Fields, cure.Values)
	if cure.Patch != nil {
		patch := strings.ReplaceAll("\n"+strings.TrimSuffix(cure.Patch.Patch, "\n"), "\n", "\n    ")
		text = fmt.Sprintf("- target:\n    kind: Deployment\n    name: %q\n  patch: |%s\n", cure.Patch.Target.Name, patch)
	}
	switch {
	case text != "":
		p.line("%s:", cure.Where)
		p.block(text)
	case cure.Where != "":
		p.line("%s.\n", cure.Where)
	default:
		p.line("")
	}
	p.restarts("It", cure.Restarts)
}

// block sets YAML apart, to be copied.
func (p *page) block(text string) {
	p.line("")
	for line := range strings.Lines(text) {
		p.line("  %s", safe(terminal.Inert(strings.TrimSuffix(line, "\n"))))
	}
	p.line("")
}

func (p *page) restarts(cause string, actions []string) {
	if len(actions) > 0 {
		p.line("%s restarts the controller, which would now cancel %s:", cause, count(len(actions), "Helm action"))
		p.list("  ", actions)
		p.line("")
	}
}

func (p *page) forecast(f *advice.Forecast) {
	limit := ""
	if f.AddedLimit > 0 {
		limit = ", and " + advice.Bytes(f.AddedLimit) + " at their limits"
	}
	if f.NewPods == 0 {
		p.line("The policy would add no pod.")
	} else {
		p.line("The policy would add %s, with about %s of memory at rest%s.", count(f.NewPods, "pod"), advice.Bytes(f.AddedMemory), limit)
	}
	if len(f.Tenants) > 0 {
		p.line("A first run would place %s; -o json gives the key of each.", count(len(f.Tenants), "tenant"))
	}
	p.loads(f.Loads)
	p.staying(f.Staying)
	p.line("")
	p.restarts("The install", f.Restarts)
}

func (p *page) conclusion(found *advice.Report, paint palette) {
	const well = "Nothing waits long for a worker, and memory is ample."
	switch some := func(is func(advice.Finding) bool) bool { return slices.ContainsFunc(found.Controllers, is) }; {
	case some(func(f advice.Finding) bool { return len(f.Advice) > 0 }):
		p.line(`Once that is in place, run "shardgen advise" again.`)
	case len(found.Gaps) > 0:
		p.line("What could be read calls for no change. Nothing is known of the rest.")
	case some(func(f advice.Finding) bool { return f.Key != "" }):
		p.line("%s", paint.paint(terminal.Green, well))
	default:
		p.line("%s", paint.paint(terminal.Green, well+" This Flux does not need shardgen."))
	}
}
