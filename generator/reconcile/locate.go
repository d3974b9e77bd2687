package reconcile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/plan"
)

// Subject is a namespace, or one name in it, of any kind or of one. The zero value covers no object.
type Subject struct{ Kind, Namespace, Name string }

// ParseSubject reads a command's arguments: none, NAMESPACE, or [KIND/]NAMESPACE/NAME.
func ParseSubject(args []string) (Subject, error) {
	if len(args) == 0 {
		return Subject{}, nil
	}
	parts := strings.Split(args[0], "/")
	switch {
	case len(parts) > 3 || slices.Contains(parts, ""):
		return Subject{}, fmt.Errorf("%q is not NAMESPACE, NAMESPACE/NAME or KIND/NAMESPACE/NAME", args[0])
	case len(parts) == 1:
		return Subject{Namespace: parts[0]}, nil
	case len(parts) == 2:
		return Subject{Namespace: parts[0], Name: parts[1]}, nil
	}
	return Subject{parts[0], parts[1], parts[2]}, nil
}

// covers is also true of an object that lies elsewhere and lands in the namespace, unless the subject has a kind.
func (s Subject) covers(o *flux.Object, tenancy plan.Tenancy) bool {
	if s.Kind != "" {
		return strings.EqualFold(s.Kind, o.Kind) && s.Namespace == o.Namespace && s.Name == o.Name
	}
	return s.Namespace != "" && (s.Name == "" || s.Name == o.Name) &&
		(s.Namespace == o.Namespace || s.Namespace == o.TargetNamespace || s.Namespace == tenancy.Owner(o))
}

// Location is where one object is served.
type Location struct {
	health.Finding
	Tenant string `json:"tenant"`
	Key    string `json:"key,omitempty"`
	// Deployment is that of its controller, as Deployment/namespace/name. It is "" if it has none.
	Deployment string         `json:"deployment,omitempty"`
	Why        string         `json:"why"`
	Verdict    health.Verdict `json:"verdict"`
	// Logs is the command that reads what its controller has logged of it.
	Logs string `json:"logs,omitempty"`

	alarming bool
}

// Alarming reports whether a check found a problem: with the objects that it was asked about, or else with any.
func (s *Status) Alarming() bool {
	if len(s.Locations) > 0 {
		return slices.ContainsFunc(s.Locations, func(l Location) bool { return l.alarming })
	}
	return len(s.Problems) > 0
}

func (k *checker) locate(o *flux.Object, controllers []health.Checked) Location {
	l := Location{
		Finding: health.Finding{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name},
		Tenant:  k.tenancy.Owner(o),
		Key:     o.Labels[k.keyLabel],
		Why:     placement.Explain(o, k.keyLabel, k.tenancy, k.State, k.states),
	}
	if i := slices.IndexFunc(controllers, func(c health.Checked) bool { return c.Serves(o) }); i >= 0 {
		c := controllers[i]
		l.Deployment = manifest.SubjectOf("Deployment", c.Deployment.Namespace, c.Deployment.Name)
		l.Logs = fmt.Sprintf(`kubectl -n %s logs deployment/%s -c %s | grep -F '"name":"%s","namespace":"%s"'`,
			c.Deployment.Namespace, c.Deployment.Name, c.Container.Name, o.Name, o.Namespace)
	}
	isIt := func(f health.Finding) bool {
		return flux.Ref{Kind: f.Kind, Namespace: f.Namespace, Name: f.Name} == o.Ref
	}
	for _, p := range k.status.Problems {
		if slices.ContainsFunc(p.Objects, isIt) {
			l.alarming = true
			l.Verdict = p.Verdict
			l.Reason = fmt.Sprintf("%s: %s. Next: %s", p.Subject, p.Cause, p.NextStep)
			return l
		}
	}
	// No problem names it, so if it is overdue, its controller has a backlog.
	l.Verdict, l.Reason = health.Judge(o, k.Now(), true)
	if o.Static {
		l.Verdict = health.Healthy
		l.Reason = "no controller works on it"
	}
	return l
}
