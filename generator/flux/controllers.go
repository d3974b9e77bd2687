// Package flux holds what shardgen knows about Flux's controllers: how they
// differ, how to recognise one, and how to read its command line.
package flux

import "slices"

// Controllers that have a part of their own to play.
const (
	HelmController         = "helm-controller"
	KustomizeController    = "kustomize-controller"
	SourceController       = "source-controller"
	NotificationController = "notification-controller"
)

// Controller is one row of the table of what differs per controller.
type Controller struct {
	Name string
	// Kinds are those that its watch selector applies to.
	Kinds []Kind
	// Workers is how many objects of a kind it takes at once, where no flag says.
	Workers int
	// Core: every Flux has it, and its canary is known to answer in every supported version.
	Core bool
	// Outside: it dials hosts beyond the cluster, so by default it keeps the proxy of any parent.
	Outside bool
	// Serves: it stores artifacts and advertises an address for them.
	Serves bool
	// Consumes: it downloads artifacts.
	Consumes bool
	// Storage is where it keeps its data when no flag says, if it keeps any.
	Storage string
	// Since is the first version that honours a watch selector, where a Flux
	// release still in use is older.
	Since string
	// Canary is a suspended object of the first kind that would install nothing
	// even if it were resumed.
	Canary Canary
}

// Canary describes a controller's canary.
type Canary struct {
	Spec        CanarySpec
	Annotations map[string]string
	// Finalizes: the controller does not record a reconcile request on a
	// suspended object, so it answers by putting its finalizer back.
	Finalizes bool
}

// CanarySpec is the union of the fields that the kinds' schemas require.
type CanarySpec struct {
	Suspend   bool       `json:"suspend,omitempty"`
	Interval  string     `json:"interval,omitempty"`
	Prune     *bool      `json:"prune,omitempty"`
	URL       string     `json:"url,omitempty"`
	Image     string     `json:"image,omitempty"`
	ChartRef  *sourceRef `json:"chartRef,omitempty"`
	SourceRef *sourceRef `json:"sourceRef,omitempty"`

	Sources   []sourceRef `json:"sources,omitempty"`
	Artifacts []artifact  `json:"artifacts,omitempty"`
}

type sourceRef struct {
	Alias string `json:"alias,omitempty"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`
}

type artifact struct {
	Name string     `json:"name"`
	Copy []copyRule `json:"copy"`
}

type copyRule struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// LocalSourceVar has a consumer fetch every artifact from one address, whatever its URL says.
const LocalSourceVar = "SOURCE_CONTROLLER_LOCALHOST"

// watcherDisabled is the annotation that suspends an ArtifactGenerator, which
// has no spec.suspend.
const watcherDisabled = "source.extensions.fluxcd.io/reconcile"

const (
	absent = "shardgen-canary-has-no-source"
	rarely = "24h"
)

// Controllers lists every controller that can be sharded.
var Controllers = []Controller{
	{
		Name:     HelmController,
		Core:     true,
		Kinds:    []Kind{HelmRelease},
		Workers:  4,
		Consumes: true,
		Canary:   Canary{Spec: CanarySpec{Suspend: true, Interval: rarely, ChartRef: &sourceRef{Kind: "OCIRepository", Name: absent}}},
	},
	{
		Name:     KustomizeController,
		Core:     true,
		Kinds:    []Kind{Kustomization},
		Workers:  4,
		Consumes: true,
		Canary:   Canary{Spec: CanarySpec{Suspend: true, Interval: rarely, Prune: new(false), SourceRef: &sourceRef{Kind: "GitRepository", Name: absent}}},
	},
	{
		Name:    SourceController,
		Core:    true,
		Kinds:   []Kind{GitRepository, OCIRepository, Bucket, HelmRepository, HelmChart},
		Workers: 2,
		Outside: true,
		Serves:  true,
		Storage: "/data",
		Canary:  Canary{Spec: CanarySpec{Suspend: true, Interval: rarely, URL: "https://canary.invalid/none"}},
	},
	{
		Name:    "image-reflector-controller",
		Kinds:   []Kind{ImageRepository, ImagePolicy},
		Workers: 4,
		Storage: "/data",
		Outside: true,
		Canary:  Canary{Spec: CanarySpec{Suspend: true, Interval: rarely, Image: "canary.invalid/none"}},
	},
	{
		Name:    "image-automation-controller",
		Kinds:   []Kind{ImageUpdateAutomation},
		Workers: 4,
		Outside: true,
		Canary:  Canary{Finalizes: true, Spec: CanarySpec{Suspend: true, Interval: rarely, SourceRef: &sourceRef{Kind: "GitRepository", Name: absent}}},
	},
	{
		Name:     "source-watcher",
		Kinds:    []Kind{ArtifactGenerator},
		Workers:  10,
		Serves:   true,
		Consumes: true,
		Storage:  "/data",
		Since:    "v2.2.1",
		Canary: Canary{
			Annotations: map[string]string{watcherDisabled: "disabled"},
			Spec: CanarySpec{
				Sources:   []sourceRef{{Alias: "none", Kind: "GitRepository", Name: absent}},
				Artifacts: []artifact{{Name: absent, Copy: []copyRule{{From: "@none/none", To: "@artifact/none"}}}},
			},
		},
	},
}

// Lookup returns the row of a controller that can be sharded.
func Lookup(name string) (Controller, bool) {
	if i := slices.IndexFunc(Controllers, func(c Controller) bool { return c.Name == name }); i >= 0 {
		return Controllers[i], true
	}
	return Controller{}, false
}

// Get is Lookup for a name that was checked before.
func Get(name string) Controller {
	controller, _ := Lookup(name)
	return controller
}

// Names lists the controllers that can be sharded.
func Names() []string {
	names := make([]string, len(Controllers))
	for i, c := range Controllers {
		names[i] = c.Name
	}
	return names
}
