package simulation

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// object is a Flux object. What a run is handed of it is a copy.
type object struct {
	flux.Object
	version int
	// worker is the pod that last took it up, which has it in flight until finish.
	worker types.UID
	finish time.Time
	// storedBy is the pod that has its artifact. A new pod starts empty.
	storedBy types.UID
	// faulty: it fails on any controller, for a reason of its tenant's.
	faulty bool
	// flaps: every other reconcile of it fails. needs is the memory that one takes.
	flaps bool
	needs int64
	// request is the last reconcile that was asked of it.
	request string
}

// tenant returns the namespace where its work lands.
func (o *object) tenant() string { return cmp.Or(o.TargetNamespace, o.Namespace) }

func (o *object) ask(request string) {
	o.request = request
	o.version++
}

func (o *object) key() string { return o.Labels[keyLabel] }

func (o *object) setKey(key string) {
	if o.Labels = nil; key != "" {
		o.Labels = map[string]string{keyLabel: key}
	}
	o.version++
}

func (o *object) look() *flux.Object {
	seen := o.Object
	seen.ResourceVersion = strconv.Itoa(o.version)
	return &seen
}

func (w *world) object(ref flux.Ref) *object {
	if i := slices.IndexFunc(w.objects, func(o *object) bool { return o.Ref == ref }); i >= 0 {
		return w.objects[i]
	}
	return nil
}

// create adds an object, through admission.
func (w *world) create(kind flux.Kind, key string, spec flux.Object) *object {
	o := &object{Object: spec}
	o.Kind = kind.Kind
	o.Controller = kind.Controller()
	o.Beats = kind.Heartbeat
	o.Changed = w.now
	o.setKey(w.births.key(o, key))
	w.objects = append(w.objects, o)
	return o
}

// addRelease gives a tenant a release, with its chart and, at first, a repository. They lie
// in its own namespace or in Flux's, and it may depend on the tenant's other releases.
func (w *world) addRelease(tenant, key string) (release, chart *object) {
	w.serial++
	ref := flux.Ref{Namespace: tenant, Name: fmt.Sprint("r", w.serial)}
	spec := flux.Object{Ref: ref}
	if w.shared && w.chance(2) {
		ref.Namespace = namespace
		spec = flux.Object{Ref: ref, TargetNamespace: tenant}
	}
	repository := flux.Ref{Kind: flux.HelmRepository.Kind, Namespace: ref.Namespace, Name: "charts"}
	if w.object(repository) == nil {
		w.create(flux.HelmRepository, "", flux.Object{Ref: repository})
	}
	chart = w.create(flux.HelmChart, "", flux.Object{Ref: ref, Needs: []flux.Ref{repository}})
	spec.Reads = []flux.Ref{repository, chart.Ref}
	for _, other := range w.objects {
		if other.Kind == flux.HelmRelease.Kind && other.tenant() == tenant && w.chance(3) {
			spec.DependsOn = append(spec.DependsOn, other.Ref)
		}
	}
	return w.create(flux.HelmRelease, key, spec), chart
}

// holder returns the Deployment whose living process has an object in flight, or nil.
func (w *world) holder(o *object) *deployment {
	for _, d := range w.deployments {
		if o.InFlight && d.ready() && d.pod.uid == o.worker {
			return d
		}
	}
	return nil
}

// work has an object's controller take it over, or finish with it. A long action writes nothing until it ends.
func (w *world) work(o *object) {
	for _, d := range w.deployments {
		if !d.works() || !d.serves(o) || o.worker == d.pod.uid && !w.isDue(o) {
			continue
		}
		if o.worker == d.pod.uid && o.InFlight {
			d.pod.seconds[o.Ref] += o.finish.Sub(o.Heartbeat).Seconds()
		}
		if w.getsStuck(o, d) {
			continue
		}
		o.worker = d.pod.uid
		o.InFlight = false
		o.Fetching = false
		o.Unfinished = false
		o.Stake = flux.Nothing
		o.Observed = true
		o.Heartbeat = w.now
		o.Handled = o.request
		o.Waiting = w.failure(o, d)
		o.Ready = o.Waiting == ""
		w.hasWorked[d.name()] = w.hasWorked[d.name()] || o.Ready
		if o.Message = ""; o.Waiting == artifactFailed {
			o.Message = "giving up after 10 attempt(s)"
		}
		if o.Controller == flux.SourceController && o.Ready {
			o.Stored = true
			o.storedBy = d.pod.uid
			o.Artifact = "http://" + d.name() + "/" + o.Name
		}
		o.version++
	}
}

// getsStuck has a controller begin a reconcile that it cannot finish soon, and reports whether it did.
func (w *world) getsStuck(o *object, d *deployment) bool {
	switch {
	case o.needs > memoryOf(d.spec):
		o.start(d, flux.HelmAction, w.now, 0)
		w.afflict(d, outOfMemory)
	case d.pod.fault == cutOff && o.Controller == flux.HelmController && (o.worker != d.pod.uid || !o.InFlight):
		o.start(d, flux.Reconcile, w.now, 9*time.Minute)
		o.Fetching = true
	default:
		return false
	}
	return true
}

func (o *object) start(d *deployment, stake flux.Stake, now time.Time, span time.Duration) {
	o.InFlight = true
	o.Fetching = false
	o.Unfinished = true
	o.Stake = stake
	o.worker = d.pod.uid
	o.finish = now.Add(span)
	o.Heartbeat = now
	o.version++
}

// isDue reports whether an object's own controller has something to do for it now.
func (w *world) isDue(o *object) bool {
	if o.InFlight {
		return !w.now.Before(o.finish)
	}
	return o.request != o.Handled || o.Waiting == dependencyNotReady && !w.awaitsDependency(o)
}

const dependencyNotReady, artifactFailed = "DependencyNotReady", "ArtifactFailed"

// failure says why a reconcile leaves an object not ready, or is "".
func (w *world) failure(o *object, d *deployment) string {
	switch {
	case w.awaitsDependency(o):
		return dependencyNotReady
	case d.pod.fault == cutOff && o.Controller == flux.HelmController:
		return artifactFailed
	case o.faulty, o.flaps && o.Ready, d.pod.fault == breaking && o.Controller == flux.HelmController:
		return "Failed"
	}
	return ""
}

func (w *world) awaitsDependency(o *object) bool {
	return slices.ContainsFunc(o.DependsOn, func(ref flux.Ref) bool { return !w.object(ref).Ready })
}

// takeOff starts work on an object. A release that has failed may be retrying without bound, which holds up no restart.
func (w *world) takeOff(o *object, span time.Duration) {
	for _, d := range w.servers(o) {
		switch {
		case !d.works() || d.pod.fault == cutOff || o.InFlight:
		case o.Kind == flux.HelmRelease.Kind && (o.Waiting == "" || w.chance(2)):
			o.start(d, flux.HelmAction, w.now, span)
		default:
			o.start(d, flux.Reconcile, w.now, span)
		}
	}
}

// births is the table in an admission policy. What its CEL means is tested on a real API server.
type births struct {
	policy *admissionv1.MutatingAdmissionPolicy
	bound  bool
}

var (
	choice  = regexp.MustCompile(`variables\.(in\d+) \? \["(.*?)"\]`)
	openKey = regexp.MustCompile(`: \["(.*?)"`)
)

func (b *births) variable(name string) string {
	i := slices.IndexFunc(b.policy.Spec.Variables, func(v admissionv1.Variable) bool { return v.Name == name })
	return b.policy.Spec.Variables[i].Expression
}

func (b *births) inForce() bool { return b != nil && b.policy != nil && b.bound }

// placesAll tells the policy for every kind from the one for keyed releases.
func (b *births) placesAll() bool { return len(b.policy.Spec.MatchConstraints.ResourceRules) > 1 }

// chooses reports whether the policy applies to an object.
func (b *births) chooses(o *object) bool {
	isKind := func(rule admissionv1.NamedRuleWithOperations) bool {
		kind, _ := flux.KindNamed(o.Kind)
		return rule.Resources[0] == kind.Resource
	}
	chosen := b.variable("chosen")
	return slices.ContainsFunc(b.policy.Spec.MatchConstraints.ResourceRules, isKind) && o.tenant() != namespace &&
		(strings.Contains(chosen, "team-.*") || strings.Contains(chosen, o.tenant()))
}

// key returns the one that an object is born with.
func (b *births) key(o *object, given string) string {
	if !b.inForce() || !b.chooses(o) || !b.placesAll() && given == "" || given != "" && !strings.Contains(b.variable("ours"), strconv.Quote(given)) {
		return given
	}
	return cmp.Or(b.born(o), given)
}

func (b *births) born(o *object) string {
	subject, known, born := o.Ref, b.variable("known"), ""
	if len(o.Needs) > 0 {
		subject = o.Needs[0]
	}
	if match := openKey.FindStringSubmatch(b.variable("born")); match != nil {
		born = match[1]
	}
	for _, match := range slices.Backward(choice.FindAllStringSubmatch(known, -1)) {
		names := b.variable(match[1])
		lists := func(name string) bool { return strings.Contains(names, " "+name+" ") }
		if lists(subject.String()) || lists(o.tenant()) || lists(o.tenant()+"@"+o.Controller) {
			born = match[2]
		}
	}
	return born
}

// stream is a platform that keeps writing new releases with one key, whose installs overlap.
type stream struct {
	key      string
	last     time.Time
	newborn  *object
	releases []*object
}

// install starts the newborn's, on whichever controller has it by now.
func (s *stream) install(w *world) {
	if s.newborn != nil {
		w.takeOff(s.newborn, 40*time.Second)
		s.newborn = nil
	}
}

// bear writes the next release. helm-controller leaves one idle for less than a second, so after a longer span it has started.
func (s *stream) bear(w *world, span time.Duration) {
	w.objects = slices.DeleteFunc(w.objects, func(o *object) bool { return o.Ready && !o.InFlight && slices.Contains(s.releases, o) })
	if w.now.Sub(s.last) < 15*time.Second {
		return
	}
	s.last = w.now
	w.serial++
	s.newborn = w.create(flux.HelmRelease, s.key, flux.Object{Ref: flux.Ref{Namespace: tenants[0], Name: fmt.Sprint("new", w.serial)}})
	s.releases = append(s.releases, s.newborn)
	if span > time.Second {
		s.install(w)
	}
}
