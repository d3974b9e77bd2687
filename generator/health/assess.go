package health

import (
	"cmp"
	"fmt"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
)

// Checked is a controller, and what a check has found out about it.
type Checked struct {
	*Controller
	Verdict Verdict
	// Cause says why it is down, unreadable or unfit.
	Cause string
	// Cure is the command that would mend it if it turns out not to work, where one is known.
	Cure string
	// Parent is true if it takes the objects that have no key, beside shardgen's shards.
	Parent bool
	// RollingOut is true while it is being restarted.
	RollingOut bool

	// Key is set for shardgen's own shards, as are the fields that follow.
	Key      string
	Paused   bool
	Draining bool
	// State is that of its key, under placement.
	State string
}

// Assessment gathers objects one at a time, and keeps only what the report
// will name, so that its memory does not grow with a healthy fleet.
type Assessment struct {
	now       time.Time
	keyLabel  string
	tallies   []*tally
	unserved  map[unwatched][]Finding
	contested map[rivals][]Finding
	links     links
	// chartless are releases that can be judged only once every source is known.
	chartless []*flux.Object
	report    Report
}

// tally is what was found on one controller.
type tally struct {
	Checked
	objects, healthy int
	oldest           time.Duration
	// backlogged excuses objects that are overdue.
	backlogged bool
	// suspects are the objects that are not healthy, or all of them if the controller does not work.
	suspects []*flux.Object
}

// NewAssessment starts to judge a cluster that runs the given controllers.
func NewAssessment(controllers []Checked, keyLabel string, now time.Time) *Assessment {
	a := &Assessment{
		now:       now,
		keyLabel:  keyLabel,
		unserved:  map[unwatched][]Finding{},
		contested: map[rivals][]Finding{},
		links:     links{label: keyLabel, repositories: map[flux.Ref]string{}, split: map[string][]Finding{}},
		report:    Report{Shards: []Row{}, Others: []Row{}, Problems: []Problem{}, Objects: map[Verdict]int{Healthy: 0}},
	}
	for _, c := range controllers {
		// One that has just started still has every object in its queue.
		justStarted := c.RollingOut || now.Sub(c.Deployment.Pod.Started) < pickUp
		a.tallies = append(a.tallies, &tally{Checked: c, backlogged: justStarted || c.Verdict == Busy})
	}
	return a
}

// Add takes one object into account. Repositories must come before the objects that need them.
func (a *Assessment) Add(o *flux.Object) {
	a.links.add(o)
	hasChartTemplate := o.Kind == flux.HelmRelease.Kind && len(o.Reads) > 1
	switch {
	case o.Static:
	case hasChartTemplate && !o.Observed && !o.Deleting:
		a.chartless = append(a.chartless, o)
	default:
		a.add(o)
	}
}

func (a *Assessment) add(o *flux.Object) {
	t, rival := a.servers(o)
	if t != nil {
		t.observe(o, a.now)
	}
	switch verdict, reason := Judge(o, a.now, false); {
	case o.Suspended && !o.Deleting:
		a.file(verdict, findingOf(o, reason))
	case t == nil:
		key, labelled := o.Labels[a.keyLabel]
		group := unwatched{o.Controller, o.Kind, key, labelled}
		a.unserved[group] = append(a.unserved[group], findingOf(o, ""))
	case rival != nil:
		pair := rivals{t, rival}
		a.contested[pair] = append(a.contested[pair], findingOf(o, ""))
	case verdict == Healthy && !t.failing():
		t.healthy++
	default:
		t.suspects = append(t.suspects, o)
	}
}

// servers returns the controller that watches an object, a ready one if there
// are several, and a second ready one if there is that.
func (a *Assessment) servers(o *flux.Object) (found, rival *tally) {
	for _, t := range a.tallies {
		switch {
		case !t.Serves(o):
		case found == nil || t.ready() && !found.ready():
			found = t
		case t.ready() && rival == nil:
			rival = t
		}
	}
	return found, rival
}

func (t *tally) observe(o *flux.Object, now time.Time) {
	t.objects++
	t.backlogged = t.backlogged || t.Holds(o, now)
	if o.Beats && !o.Heartbeat.IsZero() && !o.Suspended && o.Waiting == "" {
		t.oldest = max(t.oldest, now.Sub(o.Heartbeat))
	}
}

func (c Checked) ready() bool { return c.Deployment.Pod.Ready && c.Verdict != Down }

// failing reports whether none of the controller's objects is served.
func (c Checked) failing() bool {
	return !c.RollingOut && (!c.ready() || c.Verdict == Silent || c.Verdict == Unreadable || c.Verdict == Unfit)
}

func (c Checked) subject() string {
	return manifest.SubjectOf("Deployment", c.Deployment.Namespace, c.Deployment.Name)
}

func (a *Assessment) file(verdict Verdict, f Finding) {
	a.report.Objects[verdict]++
	if verdict == Blocked {
		a.report.Blocked = append(a.report.Blocked, f)
	} else {
		a.report.Busy = append(a.report.Busy, f)
	}
}

func (a *Assessment) raise(p Problem, objects Verdict) {
	a.report.Problems = append(a.report.Problems, p)
	if len(p.Objects) > 0 {
		a.report.Objects[objects] += len(p.Objects)
	}
}

// Report ends the assessment.
func (a *Assessment) Report() *Report {
	for _, o := range a.chartless {
		// helm-controller writes no status at all for a release whose HelmChart it cannot create.
		if source := o.Reads[0]; !a.links.has(source) {
			o.Observed = true
			o.Waiting = source.String() + " does not exist"
		}
		a.add(o)
	}
	for _, t := range a.tallies {
		row := t.row(a.conclude(t))
		if t.Key != "" {
			a.report.Shards = append(a.report.Shards, row)
		} else {
			a.report.Others = append(a.report.Others, row)
		}
	}
	a.reportUnserved()
	a.reportContested()
	a.reportSplit()
	a.report.Balance = balance(a.report.Shards)
	return &a.report
}

func (t *tally) row(verdict Verdict) Row {
	d := t.Deployment
	return Row{
		Name: d.Name, Namespace: d.Namespace, Controller: t.Name, Key: t.Key, Version: t.Version(),
		Ready: t.ready(), Restarts: d.Pod.Restarts, Objects: t.objects, Verdict: verdict,
		Paused: t.Paused, Draining: t.Draining, State: t.State, OldestHeartbeatSeconds: int64(t.oldest / time.Second),
	}
}

// conclude files a controller's objects, and returns the verdict on it.
func (a *Assessment) conclude(t *tally) Verdict {
	if t.failing() {
		return a.concludeFailing(t)
	}
	a.report.Objects[Healthy] += t.healthy
	var frozen []Finding
	for _, o := range t.suspects {
		if verdict, reason := Judge(o, a.now, t.backlogged); verdict == Frozen {
			frozen = append(frozen, findingOf(o, reason))
		} else {
			a.file(verdict, findingOf(o, reason))
		}
	}
	switch {
	case len(frozen) > 0:
		a.raise(t.problem(Frozen, "is running, but has stopped reconciling these objects", t.logs()+"; if it is stuck, delete its pod", frozen), Frozen)
		return Frozen
	case !t.Verdict.Works():
		return Starting
	}
	return t.Verdict
}

func (a *Assessment) concludeFailing(t *tally) Verdict {
	stranded := []Finding{}
	for _, o := range t.suspects {
		stranded = append(stranded, findingOf(o, ""))
	}
	switch t.Verdict {
	case Silent:
		const cause = "is Ready, but did not answer its canary and shows no other work"
		a.raise(t.problem(Silent, cause, t.logs()+", and check its RBAC and leader election", stranded), Frozen)
		return Silent
	case Unreadable:
		next := "check its " + flux.AdvertiseFlag + ", and the Service of that name"
		a.raise(t.problem(Unreadable, "works, but its artifacts cannot be fetched: "+t.Cause, next, stranded), Unserved)
		return Unreadable
	case Unfit:
		next := t.logs() + ", and compare what its pod may reach with its parent's"
		a.raise(t.problem(Unfit, "is Ready, but cannot do real work: "+t.Cause, next, stranded), Unserved)
		return Unfit
	}
	// Any other controller that has no work may be down on purpose.
	if t.Key != "" || t.Parent || len(stranded) > 0 {
		cause := "has no ready pod: " + cmp.Or(t.Cause, "the cause is unknown")
		a.raise(t.problem(Down, cause, t.kubectl("describe"), stranded), Unserved)
	}
	return Down
}

func (c Checked) problem(verdict Verdict, cause, next string, objects []Finding) Problem {
	p := Problem{Verdict: verdict, Subject: c.subject(), Cause: cause, NextStep: cmp.Or(c.Cure, next), Objects: objects}
	if c.Key != "" {
		p.Shard = c.Deployment.Name
	} else {
		p.Cause = c.Name + " " + cause
	}
	return p
}

func (c Checked) kubectl(verb string) string {
	return fmt.Sprintf("kubectl -n %s %s deployment/%s", c.Deployment.Namespace, verb, c.Deployment.Name)
}

func (c Checked) logs() string {
	if c.Key == "" { // an all-in-one parent's first container is another controller
		return c.kubectl("logs") + " --all-containers"
	}
	return c.kubectl("logs")
}
