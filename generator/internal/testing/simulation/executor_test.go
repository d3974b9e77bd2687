package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

var (
	errKilled  = errors.New("killed")
	errRefused = errors.New("admission says no")
	errBlind   = errors.New("the kind is not served")
)

// executor is one run's way to the world. The referee sees each action before it takes effect.
type executor struct {
	*world
	referee *referee
	seen    *snapshot.Snapshot
	// steps counts down to a kill, if it is above 0. writes counts all but pings.
	steps, actions, writes int
}

func (x *executor) Snapshot() *snapshot.Snapshot { return x.seen }
func (x *executor) Tell(line string)             { x.trace("    %s", line) }

// dies reports whether the run is killed at this step.
func (x *executor) dies() bool {
	if x.steps > 1 {
		x.steps--
	}
	return x.steps == 1
}

func (x *executor) Store(_ context.Context, st *state.State) error {
	if x.dies() {
		return errKilled
	}
	x.referee.storing(st)
	x.stored = st.Clone()
	return nil
}

func (x *executor) Do(_ context.Context, next action.Action) error {
	const endless = 5000
	if x.actions++; x.actions > endless {
		x.referee.fail(converges, "the run does not end")
		return errKilled
	}
	if x.dies() {
		return errKilled
	}
	switch a := next.(type) {
	case *action.List:
		x.list(a)
		return nil
	case *action.Explain:
		x.seen.Causes[a.Shard] = x.seen.Deployment(a.Shard).Pod.Cause
		return nil
	case *action.Observe:
	case *action.Wait:
		x.wait(a)
	case *action.Compare:
		for _, item := range a.Items {
			x.compare(item)
		}
	case *action.Ping:
		x.ping(a)
	case *action.Apply:
		x.write(a.Items)
	case *action.Restart:
		x.write(a.Items)
		x.kill(a.Kill)
	case *action.Move:
		x.move(a)
	case *action.Delete:
		x.delete(a)
	default:
		panic(fmt.Sprintf("the model lacks %T", next))
	}
	x.referee.after()
	x.refresh()
	if !x.now.Before(x.seen.Deadline) {
		return context.DeadlineExceeded
	}
	return x.referee.sabotage.refusal(next)
}

func (x *executor) refresh() {
	s := x.seen
	s.Expire()
	s.Now, s.Deployments, s.Pods = x.now, s.Deployments[:0], s.Pods[:0]
	clear(s.Resources)
	maps.Copy(s.Resources, x.others)
	for _, d := range x.deployments {
		seen := x.referee.sabotage.deployment(x.world, d)
		s.Deployments, s.Pods = append(s.Deployments, seen), append(s.Pods, seen.Pod.All...)
		s.Resources[s.ID(manifest.DeploymentKind, d.name())] = d.resource
	}
	served := snapshot.Kind{Version: "v1"}
	s.Kinds[manifest.AdmissionPolicyKind], s.Kinds[manifest.AdmissionBindingKind] = served, served
	if x.blind {
		served = snapshot.Kind{Err: errBlind}
	}
	s.Kinds[flux.HelmRelease.GroupKind], s.Kinds[flux.GitRepository.GroupKind] = served, served
}

var selectors memo[string, labels.Selector]

func (x *executor) list(a *action.List) {
	for _, query := range a.Queries {
		selector := selectors.get(query.Selector, func() labels.Selector {
			parsed, _ := labels.Parse(query.Selector)
			return parsed
		})
		list := snapshot.List{Err: errBlind}
		if !x.blind {
			list = snapshot.List{Objects: x.matching(func(o *object) bool { return o.Kind == query.Kind.Kind && selector.Matches(labels.Set(o.Labels)) })}
		}
		x.seen.Lists[query] = x.referee.sabotage.list(list)
	}
	if a.Namespaces {
		x.seen.Namespaces = &snapshot.Namespaces{}
	}
}

func (x *executor) matching(match func(*object) bool) (found []*snapshot.Object) {
	for _, o := range x.objects {
		if match(o) {
			found = append(found, o.look())
		}
	}
	return found
}

// wait takes long strides through a long wait.
func (x *executor) wait(a *action.Wait) {
	left := max(a.Until.Sub(x.now), 0)
	x.pass(min(left, max(left/4, 6*time.Second)).Round(time.Second))
	if left > 0 && left < time.Second {
		x.pass(time.Second)
	}
	x.trace("  wait for %s", a.Why)
	x.perhapsAccident()
}

func (x *executor) compare(item *action.Item) {
	switch want := item.Want.(type) {
	case *appsv1.Deployment:
		d := x.deployment(want.Name)
		if item.Missing = d == nil; d != nil {
			item.Differs = d.stopped || !slices.Equal(argsOf(d.spec), argsOf(want))
			item.Restarts = item.Differs
			item.AsFormer = item.Former != nil && !d.stopped && slices.Equal(argsOf(d.spec), argsOf(item.Former))
		}
	case *admissionv1.MutatingAdmissionPolicy:
		item.Missing = x.births.policy == nil
		item.Differs = !item.Missing && !reflect.DeepEqual(x.births.policy.Spec, want.Spec)
	default:
		item.Missing = x.others[manifest.IDOf(want)] == nil
	}
	// A quota may let a dry run pass, and refuse the write.
	if item.Any() && item.Want.GetName() == x.refused && x.rng.IntN(3) > 0 {
		item.Err = errRefused
	}
}

func (x *executor) write(items []*action.Item) {
	for _, item := range items {
		x.writes++
		if item.Want.GetName() == x.refused {
			item.Err = errRefused
			continue
		}
		x.referee.writing(item.Want)
		switch want := item.Want.(type) {
		case *appsv1.Deployment:
			x.trace("  write %s %s", want.Name, argsOf(want))
			x.put(want)
			continue
		case *admissionv1.MutatingAdmissionPolicy:
			x.births.policy = want
			x.trace("  admit %s %s", x.births.variable("ours"), x.births.variable("known"))
		case *admissionv1.MutatingAdmissionPolicyBinding:
			x.births.bound = true
		}
		x.seen.Own(item.Want)
		id := manifest.IDOf(item.Want)
		x.others[id] = x.seen.Resources[id]
	}
}

func (x *executor) kill(kills []*action.Kill) {
	for _, kill := range kills {
		if d := x.deployment(kill.Pod.Name); d != nil && d.pod != nil && d.pod.uid == kill.Pod.UID {
			x.writes++
			x.trace("  kill %s", d.name())
			x.referee.restarting(d)
			x.replacePod(d)
		}
	}
}

func (x *executor) ping(a *action.Ping) {
	sent, waited := x.now, time.Second
	for _, w := range a.Controllers {
		d, canary := x.deployment(w.Deployment.Name), x.seen.Canary(w)
		ping := snapshot.Ping{Sent: sent, Process: w.Deployment.Pod.Process()}
		held := len(x.matching(func(o *object) bool { return o.Kind == flux.HelmRelease.Kind && x.holder(o) == d }))
		switch {
		case canary == nil || canary.Name == x.refused || x.blind:
			ping.Err = errRefused
		case d.works() && held < workers:
			ping.Answer = snapshot.Answered
		default:
			waited = max(waited, a.Until.Sub(sent).Round(time.Second))
			ping.Answer = snapshot.Judge(w, ping, x.matching(d.serves), sent)
		}
		if ping.Err == nil {
			canary.Unanswered = !d.works()
		}
		x.trace("  ping %s: %d", d.name(), ping.Answer)
		x.referee.pinged(d, ping)
		x.seen.Pings[w.Name()] = x.referee.sabotage.ping(ping)
	}
	x.pass(waited)
}

func (x *executor) move(a *action.Move) {
	for i, item := range a.Items {
		if i > 0 && x.dies() {
			return
		}
		x.writes++
		o := x.object(item.Object.Ref())
		switch {
		case o == nil:
			continue
		case o.Namespace == x.refused || o.Kind == flux.HelmChart.Kind && o.Namespace+"/charts" == x.refused:
			item.Err = errRefused
			continue
		case o.look().ResourceVersion != item.Object.ResourceVersion:
			item.Conflict = true
		default:
			x.trace("  move %s from %q to %q", o.Ref(), o.key(), item.Key)
			x.referee.moving(o, item.Key)
			o.setKey(item.Key)
		}
		item.Stored = x.referee.sabotage.list(snapshot.List{Objects: []*snapshot.Object{o.look()}}).Objects[0]
	}
	x.pass(time.Second)
	x.perhapsAccident()
}

func (x *executor) delete(a *action.Delete) {
	id := manifest.IDOf(a.Resource)
	if x.writes++; id.Name == x.refused {
		a.Err = errRefused
		return
	}
	x.trace("  delete %s", manifest.Subject(a.Resource))
	delete(x.others, id)
	switch {
	case id.GroupKind == manifest.DeploymentKind.GroupKind():
		if d := x.deployment(id.Name); d != nil {
			x.referee.deleting(d)
			x.remove(d)
		}
	case id.GroupKind == manifest.AdmissionPolicyKind:
		x.births.policy = nil
	case strings.HasSuffix(id.GroupKind.Kind, "Binding"):
		x.births.bound = false
	}
}
