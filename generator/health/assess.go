package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// Assessment gathers objects one at a time, and keeps only what the report
// will name, so that its memory does not grow with a healthy fleet.
type Assessment struct {
	now       time.Time
	keyLabel  string
	tallies   []*tally
	unserved  map[unwatched][]Finding
	contested map[rivals][]Finding
	report    Report
}

// tally is what was found on one controller.
type tally struct {
	Controller
	objects int
	oldest  time.Duration
	// progress: it has written a status since a ping. hasWork excuses objects that are overdue.
	progress, hasWork bool
	// taken counts the workers that its canary has to wait for.
	taken int
	// stranded are its objects, kept while it may turn out to be down or silent.
	stranded []Finding
	judged   []judgement
	healthy  int
}

// judgement is a verdict that depends on whether the controller turns out to be backlogged.
type judgement struct {
	Finding
	idle, backlogged Verdict
}

// NewAssessment starts to judge a cluster that runs the given controllers.
func NewAssessment(controllers []Controller, keyLabel string, now time.Time) *Assessment {
	a := &Assessment{now: now, keyLabel: keyLabel, unserved: map[unwatched][]Finding{}, contested: map[rivals][]Finding{}}
	for _, c := range controllers {
		// One that has just started still has every object in its queue.
		a.tallies = append(a.tallies, &tally{Controller: c, hasWork: c.RollingOut || now.Sub(c.Started) < pickUp})
	}
	a.report = Report{Shards: []Row{}, Others: []Row{}, Problems: []Problem{}, Objects: map[Verdict]int{Healthy: 0}}
	return a
}

// Add takes one object into account.
func (a *Assessment) Add(o Object) {
	if o.Static {
		return
	}
	finding := Finding{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
	t, rival := a.servers(o)
	if t != nil {
		t.observe(o, a.now)
	}
	switch {
	case o.Suspended && !o.Deleting:
		finding.Reason = "Suspended"
		a.file(Blocked, finding)
	case t == nil:
		key, labelled := o.Labels[a.keyLabel]
		group := unwatched{o.Controller, o.Kind, key, labelled}
		a.unserved[group] = append(a.unserved[group], finding)
	case rival != nil:
		a.contested[rivals{t, rival}] = append(a.contested[rivals{t, rival}], finding)
	default:
		if !t.Ready || !t.Unanswered.IsZero() {
			t.stranded = append(t.stranded, finding)
		}
		idle, reason := o.judge(a.now, false)
		backlogged, _ := o.judge(a.now, true)
		finding.Reason = reason
		if idle == Healthy {
			t.healthy++
		} else {
			t.judged = append(t.judged, judgement{finding, idle, backlogged})
		}
	}
}

// servers returns the controller that watches an object, a ready one if there
// are several, and a second ready one if there is that.
func (a *Assessment) servers(o Object) (found, rival *tally) {
	for _, t := range a.tallies {
		switch {
		case !t.watches(o):
		case found == nil || t.Ready && !found.Ready:
			found = t
		case t.Ready && rival == nil:
			rival = t
		}
	}
	return found, rival
}

func (t *tally) observe(o Object, now time.Time) {
	t.objects++
	held := t.Holds(o, now)
	t.progress, t.hasWork = t.progress || t.progressed(o), t.hasWork || held
	if (held || t.mayHold(o, now)) && t.sharesQueue(o) {
		t.taken++
	}
	if o.Beats && !o.Heartbeat.IsZero() && !o.Suspended && o.Waiting == "" {
		t.oldest = max(t.oldest, now.Sub(o.Heartbeat))
	}
}

// silent reports whether a ping went unanswered with a worker free, and with no other sign of life.
func (t *tally) silent() bool {
	return !t.Unanswered.IsZero() && !t.progress && t.taken < max(t.Workers, 1)
}

func (a *Assessment) file(verdict Verdict, f Finding) {
	a.report.Objects[verdict]++
	if verdict == Blocked {
		a.report.Blocked = append(a.report.Blocked, f)
	} else {
		a.report.Busy = append(a.report.Busy, f)
	}
}

// Report ends the assessment.
func (a *Assessment) Report() *Report {
	for _, t := range a.tallies {
		row := Row{
			Name: t.Deployment, Namespace: t.Namespace, Controller: t.Name, Key: t.Key, Version: t.Version,
			Ready: t.Ready, Restarts: t.Restarts, Objects: t.objects, Verdict: a.conclude(t),
			Paused: t.Paused, Draining: t.Draining, OldestHeartbeatSeconds: int64(t.oldest / time.Second),
		}
		if t.Key != "" {
			a.report.Shards = append(a.report.Shards, row)
		} else {
			a.report.Others = append(a.report.Others, row)
		}
	}
	for _, group := range slices.SortedFunc(maps.Keys(a.unserved), func(x, y unwatched) int {
		return cmp.Compare(x.subject(a.keyLabel), y.subject(a.keyLabel))
	}) {
		a.reportUnserved(group)
	}
	a.reportContested()
	maps.DeleteFunc(a.report.Objects, func(v Verdict, n int) bool { return n == 0 && v != Healthy })
	a.report.Balance = balance(a.report.Shards)
	return &a.report
}

func (a *Assessment) conclude(t *tally) Verdict {
	kubectl := func(verb string) string {
		return fmt.Sprintf("kubectl -n %s %s deployment/%s", t.Namespace, verb, t.Deployment)
	}
	logs := kubectl("logs")
	if t.Key == "" {
		logs += " --all-containers" // an all-in-one parent's first container is another controller
	}
	switch {
	case !t.Ready && !t.RollingOut:
		// A controller of someone else's that has no work may be down on purpose.
		if t.Key != "" || len(t.stranded) > 0 {
			a.report.Objects[Unserved] += len(t.stranded)
			a.alarm(t, Down, "has no ready pod: "+cmp.Or(t.Cause, "the cause is unknown"), kubectl("describe"), t.stranded)
		}
		return Down
	case t.silent() && !t.RollingOut:
		a.report.Objects[Frozen] += len(t.stranded)
		a.alarm(t, Silent, "is Ready, but did not answer its canary and shows no other work", logs+", and check its RBAC and leader election", t.stranded)
		return Silent
	}

	a.report.Objects[Healthy] += t.healthy
	var frozen []Finding
	for _, j := range t.judged {
		switch {
		case j.idle != Frozen:
			a.file(j.idle, j.Finding)
		case j.backlogged == Busy && t.hasWork:
			a.file(Busy, j.Finding)
		default:
			frozen = append(frozen, j.Finding)
		}
	}
	switch {
	case len(frozen) > 0:
		a.report.Objects[Frozen] += len(frozen)
		a.alarm(t, Frozen, "is running, but has stopped reconciling these objects", logs+"; if it is stuck, delete its pod", frozen)
		return Frozen
	case !t.Ready:
		return Starting
	case !t.Unanswered.IsZero():
		return Busy
	}
	return Healthy
}

func (a *Assessment) alarm(t *tally, verdict Verdict, cause, next string, objects []Finding) {
	p := Problem{Verdict: verdict, Subject: t.subject(), Cause: cause, NextStep: cmp.Or(t.Cure, next), Objects: append([]Finding{}, objects...)}
	if t.Key != "" {
		p.Shard = t.Deployment
	} else {
		p.Cause = t.Name + " " + cause
	}
	a.report.Problems = append(a.report.Problems, p)
}

func balance(shards []Row) *Balance {
	var loads []int
	total := 0
	for _, row := range shards {
		if row.Controller == flux.HelmController && !row.Draining {
			loads, total = append(loads, row.Objects), total+row.Objects
		}
	}
	if len(loads) < 2 || total == 0 {
		return nil
	}
	least, most := slices.Min(loads), slices.Max(loads)
	return &Balance{least, most, (most - least) * 100 * len(loads) / total}
}
