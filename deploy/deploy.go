// Package deploy holds the manifests that run shardgen in a cluster.
package deploy

import (
	"embed"
)

// Base is the kustomize base, with its optional components.
//
//go:embed kustomization.yaml rbac.yaml cronjob.yaml job.yaml job-args.yaml components
var Base embed.FS

// FluxKustomization is the example that delivers an overlay of Base.
//
//go:embed flux-kustomization.yaml
var FluxKustomization string
