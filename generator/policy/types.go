// Package policy loads and checks a ShardPolicy.
package policy

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flux-shardgen/shardgen/generator/internal/input"
)

const (
	apiVersion = "shardgen.dev/v1"
	kind       = "ShardPolicy"
)

// Policy says which shards to make, and how they differ from their parent.
type Policy struct {
	// APIVersion is the version of this format.
	APIVersion string `json:"apiVersion" jsonschema:"enum=shardgen.dev/v1"`
	// Kind is always ShardPolicy.
	Kind string `json:"kind" jsonschema:"enum=ShardPolicy"`
	// Metadata names the policy.
	Metadata Metadata `json:"metadata"`
	// Spec is the content of the policy.
	Spec Spec `json:"spec"`

	lines input.Lines
}

// Metadata names a policy.
type Metadata struct {
	// Name labels everything that the policy owns.
	Name string `json:"name"`
	// Labels are for your own tools; shardgen ignores them.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are for your own tools; shardgen ignores them.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Spec is the content of a policy.
type Spec struct {
	// Shards says which keys get a shard.
	Shards Shards `json:"shards"`
	Settings
	// Controllers lists the controllers to shard. Default: helm-controller alone.
	Controllers []Controller `json:"controllers,omitempty"`
	// Placement spreads tenants over the shards. Without it no label is written.
	Placement *Placement `json:"placement,omitempty"`
	// Heal restarts a shard that has stopped working. Default: true.
	Heal *bool `json:"heal,omitempty"`
	// MaxMemory is the most that the memory limit of a shard is raised to, once it has been killed for memory. Default: it is not raised.
	MaxMemory *resource.Quantity `json:"maxMemory,omitempty"`
}

// Shards holds either a count or names.
type Shards struct {
	// Count makes shard0, shard1 and so on. 0 is a deliberate "none"; auto follows the number of releases.
	Count *Count `json:"count,omitempty"`
	// Names lists the keys, in place of a count.
	Names []string `json:"names,omitempty"`
	// Auto tunes count: auto.
	Auto *Auto `json:"auto,omitempty"`
	// KeyLabel is the label that holds an object's key. Default: sharding.fluxcd.io/key.
	KeyLabel string `json:"keyLabel,omitempty"`
	// Overrides holds settings for single shards, by key.
	Overrides map[string]Settings `json:"overrides,omitempty"`
}

// Auto sizes the fleet by the number of releases.
type Auto struct {
	// ReleasesPerShard is the load to aim for. Default: 100.
	ReleasesPerShard int `json:"releasesPerShard,omitempty"`
	// Min is the fewest shards. Default: 1.
	Min int `json:"min,omitempty"`
	// Max is the most shards. Default: 16.
	Max int `json:"max,omitempty"`
}

// Controller is one Flux controller to shard.
type Controller struct {
	// Name is the controller, such as helm-controller.
	Name string `json:"name"`
	// Parent names the Deployment to build from, where the bundle has several.
	Parent string `json:"parent,omitempty"`
	Settings
	// Overrides holds settings for single shards of this controller, by key.
	Overrides map[string]Settings `json:"overrides,omitempty"`
	// CanaryPatch is a JSON merge patch of this controller's canaries, for fields that admission requires.
	CanaryPatch json.RawMessage `json:"canaryPatch,omitempty"`
}

// Settings shape a shard. They may stand in spec, in a controller and in an
// override, and the most specific wins.
type Settings struct {
	// Env filters and adds environment variables.
	Env Env `json:"env,omitzero"`
	// Probes sets the probe budgets.
	Probes Probes `json:"probes,omitzero"`
	// Concurrent sets --concurrent.
	Concurrent *int32 `json:"concurrent,omitempty"`
	// Args are extra flags, each as --name or --name=value. Each replaces the parent's flag of that name, but feature gates merge.
	Args []string `json:"args,omitempty"`
	// Resources are merged into the parent's, per resource name.
	Resources Resources `json:"resources,omitzero"`
	// Scheduling says where shards run.
	Scheduling Scheduling `json:"scheduling,omitzero"`
	// TerminationGracePeriod is how long a stopping shard may take to exit.
	TerminationGracePeriod *Duration `json:"terminationGracePeriod,omitempty"`
	// PodLabels are added to the pod.
	PodLabels map[string]string `json:"podLabels,omitempty"`
	// PodAnnotations are added to the pod.
	PodAnnotations map[string]string `json:"podAnnotations,omitempty"`
	// Containers decides on the parent's sidecars and init containers, by name: keep or drop.
	Containers map[string]Choice `json:"containers,omitempty"`
	// Volumes decides on mounted volumes, by name: keep, drop or emptyDir.
	Volumes map[string]Choice `json:"volumes,omitempty"`
	// Storage gives each shard that keeps artifacts or tags a claim of its own, in place of an emptyDir.
	Storage *Storage `json:"storage,omitempty"`
	// Patch is a strategic merge patch of the Deployment, applied last.
	Patch json.RawMessage `json:"patch,omitempty"`
	// Waivers turn single audit rules off.
	Waivers []Waiver `json:"waivers,omitempty"`
}

// Env filters and adds environment variables.
type Env struct {
	// Deny is the whole list of variables not to inherit: globs, in any letter case.
	Deny []string `json:"deny,omitzero"`
	// Set adds or replaces variables.
	Set map[string]string `json:"set,omitempty"`
}

// Probes sets the probe budgets.
type Probes struct {
	// Startup is built from the parent's liveness probe.
	Startup Probe `json:"startup,omitzero"`
	// Liveness stays as the parent has it, but for what is set here.
	Liveness Probe `json:"liveness,omitzero"`
}

// Probe is the timing of one probe.
type Probe struct {
	// Budget is how long the probe may fail before the container is restarted.
	Budget *Duration `json:"budget,omitempty"`
	// Period is the time between tries.
	Period *Duration `json:"period,omitempty"`
	// Timeout is how long one try may take.
	Timeout *Duration `json:"timeout,omitempty"`
	// GracePeriod is how long a container that has failed the probe may take to stop.
	GracePeriod *Duration `json:"gracePeriod,omitempty"`
}

// Resources are a container's requests and limits.
type Resources struct {
	// Requests are merged into the parent's, per resource name.
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// Limits are merged into the parent's, per resource name.
	Limits corev1.ResourceList `json:"limits,omitempty"`
}

// Storage is a PersistentVolumeClaim for one shard.
type Storage struct {
	// Size is how much to ask for. It can grow, where the class allows, and never shrink.
	Size resource.Quantity `json:"size"`
	// Class is the storage class of a new claim. Default: the cluster's.
	Class string `json:"class,omitempty"`
}

// Scheduling says where shards run.
type Scheduling struct {
	// NodeSelector is merged into the parent's.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Tolerations are added to those that are kept from the parent.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// Spread lists topology keys to spread a controller's shards over, where the scheduler can.
	Spread []string `json:"spread,omitzero"`
}

// Choice is what becomes of a container or volume of the parent.
type Choice string

// The choices. EmptyDir is for volumes alone.
const (
	Keep     Choice = "keep"
	Drop     Choice = "drop"
	EmptyDir Choice = "emptyDir"
)

// Waiver turns one audit rule off.
type Waiver struct {
	// Rule is the name that the audit's refusal gives.
	Rule string `json:"rule"`
	// Reason says why the shard works all the same.
	Reason string `json:"reason"`
}

// Controller returns the settings of a controller, and whether the policy shards it.
func (p *Policy) Controller(name string) (Controller, bool) {
	if i := slices.IndexFunc(p.Spec.Controllers, func(c Controller) bool { return c.Name == name }); i >= 0 {
		return p.Spec.Controllers[i], true
	}
	return Controller{}, false
}
