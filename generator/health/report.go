package health

import (
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// Report is the health of every Flux controller and object in a cluster.
type Report struct {
	// Shards are shardgen's own.
	Shards []Row `json:"shards"`
	// Others are parents, and shards that something else made.
	Others   []Row     `json:"otherControllers"`
	Problems []Problem `json:"problems"`
	// Objects counts the objects by verdict. But for Healthy, one that none has is left out.
	Objects map[Verdict]int `json:"objects"`
	Blocked []Finding       `json:"blocked,omitempty"`
	Busy    []Finding       `json:"busy,omitempty"`
	// Balance is set where two or more shards share the HelmReleases.
	Balance *Balance `json:"balance,omitempty"`
	// Notes are worth knowing, but raise no alarm.
	Notes []string `json:"notes,omitempty"`
}

// Row is the health of one controller.
type Row struct {
	Name       string  `json:"name"`
	Namespace  string  `json:"namespace"`
	Controller string  `json:"controller"`
	Key        string  `json:"key,omitempty"`
	Version    string  `json:"version"`
	Ready      bool    `json:"ready"`
	Restarts   int32   `json:"restarts"`
	Objects    int     `json:"objects"`
	Verdict    Verdict `json:"verdict"`
	Paused     bool    `json:"paused,omitempty"`
	Draining   bool    `json:"draining,omitempty"`
	// State says what a shard's key takes and sheds, under placement.
	State string `json:"state,omitempty"`
	// OldestHeartbeatSeconds is over those of its objects that should have one.
	OldestHeartbeatSeconds int64 `json:"oldestHeartbeatSeconds"`
}

// Problem is one cause for alarm.
type Problem struct {
	Verdict Verdict `json:"verdict"`
	// Subject is a Deployment or, for unserved objects, their kind and key.
	Subject string `json:"subject"`
	// Shard is set where the subject is one of shardgen's shards.
	Shard    string    `json:"shard,omitempty"`
	Cause    string    `json:"cause"`
	NextStep string    `json:"nextStep"`
	Objects  []Finding `json:"objects"`
}

// Finding is one object, and the evidence for its verdict.
type Finding struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Reason    string `json:"reason,omitempty"`
}

func findingOf(o *flux.Object, reason string) Finding {
	return Finding{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, Reason: reason}
}

// Balance is how evenly the helm-controller shards are loaded.
type Balance struct {
	Min int `json:"min"`
	Max int `json:"max"`
	// SpreadPercent is the gap between them over the mean.
	SpreadPercent int `json:"spreadPercent"`
}

func balance(shards []Row) *Balance {
	var loads []int
	total := 0
	for _, row := range shards {
		if row.Controller == flux.HelmController && !row.Draining {
			loads = append(loads, row.Objects)
			total += row.Objects
		}
	}
	if len(loads) < 2 || total == 0 {
		return nil
	}
	b := &Balance{Min: slices.Min(loads), Max: slices.Max(loads)}
	b.SpreadPercent = (b.Max - b.Min) * 100 * len(loads) / total
	return b
}
