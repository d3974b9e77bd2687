package bundle

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/flux-shardgen/shardgen/generator/problem"
)

// kustomize has no limits and cannot be cancelled, and a few lines can make it
// take any amount of memory or time. So it runs in a second process of this
// program, which ends itself at these limits.
const (
	maxBuildMemory = 160 << 20
	maxBuildCPU    = 10 * time.Second
	// maxReadCPU is for the step before, which reads every file of what may be a large repository.
	maxReadCPU = time.Minute
	// wholeFactor widens them for a whole build, which runs on a workstation and not in the Job.
	wholeFactor = 8
)

func (l location) limits() (memory uint64, cpu time.Duration) {
	if l.Whole {
		return wholeFactor * maxBuildMemory, wholeFactor * maxBuildCPU
	}
	return maxBuildMemory, maxBuildCPU
}

// buildVariable marks that process, and holds the location that it is to build.
const buildVariable = "_SHARDGEN_BUILD"

// init takes that process over before main, so that this works in any program that imports the package.
func init() {
	request, isBuild := os.LookupEnv(buildVariable)
	if !isBuild {
		return
	}
	var l location
	if err := json.Unmarshal([]byte(request), &l); err != nil {
		log.Fatalf("%s: %v", buildVariable, err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // until the first process ends
		os.Exit(1)
	}()
	limitMemory(l)
	result, err := buildWithinLimits(l)
	if err != nil {
		result.Problems = l.buildFailed(l.Path, err)
	}
	if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func limitMemory(l location) {
	memory, _ := l.limits()
	// Garbage is collected well before it could count against the limit.
	debug.SetMemoryLimit(int64(memory) * 3 / 4)
	// A few huge allocations can outrun withinLimits, so the kernel has a limit
	// too. git would inherit it, but the Job's image has no git.
	if _, err := exec.LookPath("git"); err != nil && runtime.GOOS == "linux" {
		limit := memory + 80<<20                                                            // the Go runtime maps more than it uses
		_ = syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit}) // it fails if a lower one is set
	}
}

func (l location) memoryLimit() string {
	memory, _ := l.limits()
	return fmt.Sprintf("%d MiB of memory", memory>>20)
}

// outOfMemory matches how the Go runtime dies when the kernel denies it memory. A panic reads otherwise.
var outOfMemory = regexp.MustCompile(`(?m)^(fatal error|SIGSEGV):`)

// buildInOwnProcess starts that process, and waits for its result.
func buildInOwnProcess(ctx context.Context, l location) (buildResult, error) {
	var result buildResult
	self, err := os.Executable()
	if err != nil {
		return result, err
	}
	request, err := json.Marshal(l)
	if err != nil {
		return result, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), buildVariable+"="+string(request))
	if l.offline() {
		cmd.Env = append(cmd.Env, "PATH=") // without git, kustomize cannot clone
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if _, err := cmd.StdinPipe(); err != nil {
		return result, err
	}
	reply, err := cmd.Output()
	if err != nil && outOfMemory.Match(stderr.Bytes()) {
		return buildResult{Problems: tooCostly(l, l.memoryLimit())}, nil
	}
	// kustomize's warnings name no file, so they help only with a folder that the user named.
	if err != nil || !l.offline() {
		_, _ = stderr.WriteTo(os.Stderr)
	}
	if err != nil {
		return result, cmp.Or(context.Cause(ctx), err)
	}
	err = json.Unmarshal(reply, &result)
	return result, err
}

func buildWithinLimits(l location) (buildResult, error) {
	g, err := withinLimits(l, maxReadCPU, func() (*guard, error) { return newGuard(l) })
	if err != nil {
		return buildResult{}, err
	}
	_, cpu := l.limits()
	return withinLimits(l, cpu, g.runKustomize)
}

// withinLimits stops waiting for work at a limit. The work then runs on until the process ends.
func withinLimits[T any](l location, maxCPU time.Duration, work func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	start := cpuTime()
	memory, _ := l.limits()
	for {
		select {
		case err := <-done:
			return result, err
		case <-time.After(5 * time.Millisecond):
		}
		switch {
		case memoryInUse() > memory:
			return none, tooCostly(l, l.memoryLimit())
		case cpuTime()-start > maxCPU:
			return none, tooCostly(l, fmt.Sprintf("%.0f s of CPU time", maxCPU.Seconds()))
		}
	}
}

func tooCostly(l location, limit string) problem.List {
	return problem.List{{Position: problem.Position{File: l.name(l.Path)},
		Message: "building it takes more than the limit of " + limit,
		Remedy:  "shorten its longest lists, copy no field into itself, or " + passFluxAlone}}
}

func memoryInUse() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}

// cpuTime does not grow while a busy node keeps the process waiting, as the time on the clock does.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano())
}
