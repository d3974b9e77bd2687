package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

const (
	stdinName     = "-"
	clusterPrefix = "cluster:"
)

// load reads a bundle and a policy, and reports the problems of both together.
func (a *app) load(ctx context.Context, bundleFlag, policyFlag string) (*bundle.Bundle, *policy.Policy, error) {
	if bundleFlag == "" {
		return nil, nil, usagef("--bundle is required: pass Flux's install manifests")
	}
	p, policyErr := a.loadPolicy(policyFlag)
	b, bundleErr := a.loadBundle(ctx, bundleFlag)
	var problems problem.List
	for _, err := range []error{policyErr, bundleErr} {
		if refusal, refused := errors.AsType[problem.List](err); refused {
			problems.Add(refusal...)
		} else if err != nil {
			return nil, nil, err
		}
	}
	return b, p, problems.Err()
}

func (a *app) loadPolicy(path string) (*policy.Policy, error) {
	switch path {
	case "":
		return policy.Default(), nil
	case stdinName:
		return fromStdin(a, policy.Read)
	}
	return policy.Load(path)
}

func (a *app) loadBundle(ctx context.Context, source string) (*bundle.Bundle, error) {
	if source == stdinName {
		return fromStdin(a, bundle.Read)
	}
	reference, inCluster := strings.CutPrefix(source, clusterPrefix)
	if !inCluster {
		return bundle.Load(source)
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = a.deadline(ctx, readTimeout)
		defer cancel()
	}
	cluster, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return cluster.LoadBundle(ctx, httpClient(), reference)
}

func fromStdin[T any](a *app, read func(string, io.Reader) (*T, error)) (*T, error) {
	if a.stdinRead {
		return nil, usagef("only one input can come from stdin")
	}
	a.stdinRead = true
	return read("stdin", a.stdin)
}

// build makes the fleet for an offline command, and tells of its warnings.
func (a *app) build(b *bundle.Bundle, p *policy.Policy) (*shard.Fleet, error) {
	fleet, err := shard.Build(b, p, p.Keys())
	if err != nil {
		return nil, err
	}
	a.noteAuto(p)
	return fleet, report.Problems(a.stderr, report.Text, fleet.Warnings)
}

func (a *app) noteAuto(p *policy.Policy) {
	if p.IsAuto() {
		fmt.Fprintf(a.stderr, "note: count is auto, which depends on the cluster; this shows the minimum of %d\n", len(p.Keys()))
	}
}

func (a *app) requirePolicy(command string) error {
	if a.policy == "" {
		return usagef("%s needs --policy, so that the embedded default never replaces yours by mistake", command)
	}
	return nil
}
