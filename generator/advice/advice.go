// Package advice turns measurements of Flux's controllers into what would make them faster. It needs no cluster.
package advice

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/kustomize/api/types"
)

// Report is what one watch of a Flux found.
type Report struct {
	WatchedSeconds float64   `json:"watchedSeconds"`
	Controllers    []Finding `json:"controllers"`
	// Policy is the whole file, if shards are advised and shardgen runs none yet.
	Policy string `json:"policy,omitempty"`
	// Install is the command that installs it on this Flux.
	Install  string    `json:"install,omitempty"`
	Forecast *Forecast `json:"forecast,omitempty"`
	Gaps     []Gap     `json:"gaps,omitempty"`
}

// Gap is something that could not be read, and on which no advice rests.
type Gap struct {
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

// Finding is the measurements of one controller, and its cures, the cheapest first.
type Finding struct {
	Controller string `json:"controller"`
	Namespace  string `json:"namespace"`
	Deployment string `json:"deployment"`
	// Key is set on shardgen's own shards.
	Key string `json:"key,omitempty"`
	Measurements
	Advice []Advice `json:"advice"`
}

// Measurements are those of one controller. What was not read is nil.
type Measurements struct {
	Queue *Queue `json:"queue,omitempty"`
	// CPU is the mean in cores, and Memory the peak in bytes.
	CPU    Use `json:"cpu"`
	Memory Use `json:"memory"`
	// Killed is when it was killed for memory, if that was lately.
	Killed       time.Time     `json:"killedForMemory,omitzero"`
	Work         *Work         `json:"work,omitempty"`
	Heaviest     []Share       `json:"heaviest"`
	Dependencies *Dependencies `json:"dependencies,omitempty"`
}

// Dependencies are the waits for dependsOn, which hold no worker.
type Dependencies struct {
	// Waiting counts the objects that were seen to wait. Each looks again every RetrySeconds.
	Waiting      int     `json:"waiting"`
	RetrySeconds float64 `json:"retrySeconds"`
	// Chains are in the order in which their objects run, the longest first.
	Chains [][]string `json:"chains"`
}

// Queue is that of the kind whose objects wait longest. Each kind has workers of its own.
type Queue struct {
	Kind string `json:"kind"`
	// WaitSeconds is the mean of the waits that ended or, if that is longer, the least that an object still in the queue has waited.
	WaitSeconds float64 `json:"waitSeconds"`
	// Queued is the most objects that were seen waiting.
	Queued  int `json:"queued"`
	Workers int `json:"workers"`
	// Busy is the mean number of workers taken.
	Busy float64 `json:"busy"`
	// Saturated is the share of the readings in which objects waited and no worker was free.
	Saturated float64 `json:"saturated"`
}

// Use is that of one resource. A Limit of 0 is none.
type Use struct {
	Used  *float64 `json:"used,omitempty"`
	Limit float64  `json:"limit,omitempty"`
}

// Work is what a controller's objects show.
type Work struct {
	Objects  int `json:"objects"`
	InFlight int `json:"inFlight"`
	Tenants  int `json:"tenants"`
	// Building is how many Kustomizations were usually in their builds, or in line for one.
	Building int `json:"building,omitempty"`
	// Neighbours counts the tenants, beside the heaviest, that needed a worker of the queue.
	Neighbours int `json:"neighbours"`
}

// Share is a tenant's part of a queue's worker time, from 0 to 1.
type Share struct {
	Tenant string  `json:"tenant"`
	Share  float64 `json:"share"`
}

// Action is a kind of cure.
type Action string

// The actions.
const (
	Workers Action = "workers"
	Memory  Action = "memory"
	CPU     Action = "cpu"
	Requeue Action = "requeue"
	Shard   Action = "shard"
)

// Advice is one cure.
type Advice struct {
	Action Action `json:"action"`
	Reason string `json:"reason"`
	// To is the new number of workers or of seconds, or the new limit.
	To *resource.Quantity `json:"to,omitempty"`
	// Where says what to do with the cure's one form: a kustomize Patch, an installer's Values, or Fields of shardgen's policy.
	Where  string       `json:"where,omitempty"`
	Patch  *types.Patch `json:"patch,omitempty"`
	Values string       `json:"values,omitempty"`
	Fields string       `json:"policyFields,omitempty"`
	// Restarts are the Helm actions that the cure would cancel now.
	Restarts []string `json:"restarts,omitempty"`
}

// Advises reports whether an action is among the cures.
func (f Finding) Advises(action Action) bool {
	return slices.ContainsFunc(f.Advice, func(a Advice) bool { return a.Action == action })
}
