package overlay

import (
	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
)

// AlarmComponent holds the Flux Kustomization that is Ready only while runs succeed.
const AlarmComponent = "base/components/health"

// HasAlarm reports whether Flux has healthCheckExprs, as 2.5 does. An older one would refuse the alarm, and the overlay with it.
func HasAlarm(b *bundle.Bundle) bool { return b.AtLeast(flux.KustomizeController, "1.5.0") }
