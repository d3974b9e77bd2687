package shard

import (
	"compress/gzip"
	"encoding/json"
	"fmt"

	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

const (
	// maxStored is what the state's ConfigMap has left, of 1 MiB, for two compressed copies of each spec.
	maxStored = 700 << 10
	// maxSpecs is for each spec as JSON, of which a run holds several copies, and its decisions.
	maxSpecs = 4 << 20
)

// fleetSize measures the specs as the state stores them.
type fleetSize struct {
	shards, plain int
	stored        byteCount
	zipper        *gzip.Writer
	// waiting holds the specs while they are too few to be worth compressing.
	waiting [][]byte
}

type byteCount int

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}

// add reports whether the fleet still fits.
func (s *fleetSize) add(built Shard) bool {
	spec, _ := json.Marshal(built.Deployment) // API types always marshal
	for _, d := range built.Decisions {
		s.plain += len(d.Path)
	}
	s.shards++
	s.plain += len(spec)
	s.waiting = append(s.waiting, spec)
	if 2*s.plain < maxStored {
		return true
	}
	if s.zipper == nil {
		s.zipper = gzip.NewWriter(&s.stored)
	}
	for _, spec := range s.waiting {
		_, _ = s.zipper.Write(append(spec, spec...)) // counting cannot fail
	}
	s.waiting = nil
	_ = s.zipper.Flush()
	return s.plain <= maxSpecs && s.stored <= maxStored
}

func (s *fleetSize) refuse(p *policy.Policy, problems *problem.List) {
	limit := fmt.Sprintf("%d KiB, compressed, that the state's ConfigMap has for them", maxStored>>10)
	if s.plain > maxSpecs {
		limit = fmt.Sprintf("%d MiB", maxSpecs>>20)
	}
	problems.Refuse(p.At("spec.shards"), fmt.Sprintf("with shard %d, the shards' specs pass the limit of %s", s.shards, limit),
		"move long values into a ConfigMap or Secret, or use fewer shards")
}
