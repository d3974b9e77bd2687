package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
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

// load reads the bundle and the policy, and reports the problems of both together. It returns the
// policy even if the bundle cannot be fetched. The namespace is for a bundle that names none.
func (a *app) load(ctx context.Context, namespace string) (*bundle.Bundle, *policy.Policy, error) {
	if a.bundle == "" {
		return nil, nil, usagef("--bundle is required: pass Flux's install manifests")
	}
	p, policyErr := interruptible(ctx, a.loadPolicy, a.policy)
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	b, bundleErr := a.loadBundle(ctx, a.bundle)
	var problems problem.List
	for _, err := range []error{policyErr, bundleErr} {
		if refusal, refused := errors.AsType[problem.List](err); refused {
			problems.Add(refusal...)
		} else if err != nil {
			return nil, p, cmp.Or(problems.Err(), err)
		}
	}
	err := problems.Err()
	if err != nil {
		return nil, p, err
	}
	if a.policy == "" {
		p, err = policy.Read("default policy", bytes.NewReader(overlay.DefaultPolicy(b)))
	}
	b.SetNamespace(namespace)
	return b, p, err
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
	reference, inCluster := strings.CutPrefix(source, clusterPrefix)
	if !inCluster {
		return interruptible(ctx, a.loadLocalBundle, source)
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

func (a *app) loadLocalBundle(path string) (*bundle.Bundle, error) {
	if path == stdinName {
		return fromStdin(a, bundle.Read)
	}
	return bundle.Load(path)
}

// interruptible stops waiting when ctx ends. A read of a pipe or a terminal
// cannot be cancelled, so it is left to end with the process.
func interruptible[T any](ctx context.Context, load func(path string) (*T, error), path string) (*T, error) {
	var loaded *T
	done := make(chan error, 1)
	go func() {
		var err error
		loaded, err = load(path)
		done <- err
	}()
	select {
	case err := <-done:
		return loaded, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// namespaceFlag adds --namespace to an offline command. Its value is for [bundle.Bundle.SetNamespace].
func namespaceFlag(cmd *cobra.Command) *string {
	var name namespaceName
	cmd.Flags().VarP(&name, "namespace", "n", "the namespace of the bundle's objects that have none")
	return (*string)(&name)
}

type namespaceName string

func (n *namespaceName) String() string { return string(*n) }
func (n *namespaceName) Type() string   { return "string" }

func (n *namespaceName) Set(value string) error {
	if value != "" && len(validation.IsDNS1123Label(value)) > 0 {
		return errors.New("a namespace is 1 to 63 lower-case letters, digits and inner dashes")
	}
	*n = namespaceName(value)
	return nil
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
