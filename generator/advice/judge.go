package advice

import (
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flux-shardgen/shardgen/generator/internal/companion"
)

const (
	// longWait, in seconds, is worth curing if the workers were all taken this often.
	longWait       = 5
	oftenSaturated = 0.25
	// flooding is the share of the worker time from which a tenant keeps the others out.
	flooding = 2.0 / 3

	// promptRetry, in seconds, is the --requeue-dependency that flux-operator gives larger clusters.
	promptRetry = 5

	// A resource is short from atLimit of its limit on, and too short for twice the workers from halfLimit on.
	atLimit   = 0.8
	halfLimit = 0.5

	// No advice is for less than stock Flux has.
	stockMemory = 1 << 30
	stockCPU    = 1

	// Past these, more pods are better than a larger one.
	podWorkers = 32
	podMemory  = 4 << 30
	podCPU     = 4
)

// Judge returns the cures for what was measured, the cheapest first.
func Judge(m Measurements) []Advice {
	cures := []Advice{}
	if d := m.Dependencies; d != nil && d.RetrySeconds > promptRetry {
		reason := fmt.Sprintf("each link of a dependsOn chain waits up to %.0fs, which is its %s", d.RetrySeconds, requeueFlag)
		cures = append(cures, Advice{Action: Requeue, To: resource.NewQuantity(promptRetry, resource.DecimalSI), Reason: reason})
	}
	return append(cures, capacity(m)...)
}

// capacity advises shards only where no larger controller would do.
func capacity(m Measurements) []Advice {
	cures := shortages(m, atLimit)
	divisible := m.Work != nil && m.Work.Tenants > 1
	switch {
	case m.boundByBuilds():
		reason := fmt.Sprintf("%d Kustomizations at a time wait to be built, and one controller builds only one, whatever its workers and CPU",
			m.Work.Building)
		if !divisible {
			reason += "; they are all one tenant's, so list its namespace in spec.placement.shared"
		}
		return append(slices.DeleteFunc(cures, func(a Advice) bool { return a.Action == CPU }), Advice{Action: Shard, Reason: reason})
	case m.flooded() && m.Queue.Workers+m.Queue.Queued > podWorkers:
		heaviest := m.Heaviest[0]
		return append(cures, shard("%s takes %.0f%% of the workers' time with more work than %d workers would hold, and others wait %.0fs",
			heaviest.Tenant, 100*heaviest.Share, podWorkers, m.Queue.WaitSeconds))
	case divisible && slices.ContainsFunc(cures, outgrowsPod):
		return append(cures, shard("the work of %d tenants has outgrown one pod", m.Work.Tenants))
	// More workers would make a shortage worse, so they need proof that there is none.
	case len(cures) > 0, !m.Queue.waits(), m.CPU.Used == nil, m.Memory.Used == nil:
		return cures
	case divisible && m.Queue.Workers >= podWorkers:
		return append(cures, shard("objects wait %.0fs though one pod has %d workers", m.Queue.WaitSeconds, m.Queue.Workers))
	}
	return append(shortages(m, halfLimit), moreWorkers(m))
}

// boundByBuilds reports whether most busy workers stand in line for kustomize's one lock.
// A build can use one core, so a controller that has less needs that first.
func (m Measurements) boundByBuilds() bool {
	starved := m.CPU.Limit < stockCPU && m.CPU.Share() >= atLimit
	return m.Work != nil && m.Queue != nil && m.Work.Building > 1 && float64(m.Work.Building) >= m.Queue.Busy/2 && !starved
}

// waits takes two signs, since an object that changes during its own reconcile is queued though workers are free.
// A short watch can show no long wait, but it can show that no worker was ever free.
func (q *Queue) waits() bool {
	return q != nil && (q.WaitSeconds >= longWait && q.Saturated >= oftenSaturated || q.Saturated == 1)
}

func (m Measurements) flooded() bool {
	return m.Queue.waits() && m.Work != nil && m.Work.Neighbours > 0 && len(m.Heaviest) > 0 && m.Heaviest[0].Share >= flooding
}

// Share returns the part of the limit that is used, or 0 if either is unknown.
func (u Use) Share() float64 {
	if u.Used == nil || u.Limit == 0 {
		return 0
	}
	return *u.Used / u.Limit
}

// shortages doubles each limit of which so much is used.
func shortages(m Measurements, from float64) []Advice {
	purpose := ""
	if from < atLimit {
		purpose = ", which leaves no room for more workers"
	}
	var cures []Advice
	memory := resource.NewQuantity(int64(max(2*m.Memory.Limit, stockMemory)), resource.BinarySI)
	switch killed := !m.Killed.IsZero(); {
	case killed && m.Memory.Limit == 0:
		cures = append(cures,
			Advice{Action: Memory, Reason: "it was killed for memory and has no limit, so its node ran out; raise its request, or use a larger node"})
	case killed:
		cures = append(cures,
			Advice{Action: Memory, To: memory, Reason: "it was killed for memory at its limit of " + Bytes(m.Memory.Limit)})
	case m.Memory.Share() >= from:
		reason := fmt.Sprintf("it uses %.0f%% of its memory limit%s", 100*m.Memory.Share(), purpose)
		cures = append(cures, Advice{Action: Memory, To: memory, Reason: reason})
	}
	if m.CPU.Share() >= from {
		cpu := resource.NewMilliQuantity(int64(math.Round(1000*max(2*m.CPU.Limit, stockCPU))), resource.DecimalSI)
		reason := fmt.Sprintf("it uses %.0f%% of its CPU limit%s", 100*m.CPU.Share(), purpose)
		cures = append(cures, Advice{Action: CPU, To: cpu, Reason: reason})
	}
	return cures
}

func outgrowsPod(a Advice) bool {
	return a.To != nil && (a.Action == Memory && a.To.CmpInt64(podMemory) > 0 || a.Action == CPU && a.To.CmpInt64(podCPU) > 0)
}

// moreWorkers is for one to each queued object, as far as the limits would bear if use grew in step, and at least for twice as many.
func moreWorkers(m Measurements) Advice {
	q := m.Queue
	bearable := float64(q.Workers) / max(m.CPU.Share(), m.Memory.Share())
	workers := max(2*q.Workers, int(min(float64(q.Workers+q.Queued), bearable, podWorkers)))
	return Advice{
		Action: Workers,
		To:     resource.NewQuantity(int64(workers), resource.DecimalSI),
		Reason: fmt.Sprintf("objects wait %.0fs while every worker is taken", q.WaitSeconds),
	}
}

func shard(format string, args ...any) Advice {
	return Advice{Action: Shard, Reason: fmt.Sprintf(format, args...)}
}

// Bytes writes an amount of memory in whole mebibytes, as Kubernetes does.
func Bytes(n float64) string {
	return companion.Bytes(int64(math.Round(n/(1<<20))) << 20)
}
