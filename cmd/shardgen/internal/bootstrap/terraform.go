package bootstrap

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/problem"
)

var (
	terraformBootstrap = regexp.MustCompile(`(?m)^\s*resource\s+"?flux_bootstrap_git\b`)
	terraformPath      = regexp.MustCompile(`(?m)^\s*path\s*=\s*(?:"(.*)"|([^#\r\n]*[^#\s]))`)
)

func isTerraform(name string) bool {
	return (path.Ext(name) == ".tf" || path.Ext(name) == ".tofu") && !strings.Contains(name, ".terraform/")
}

// warnOfTerraform names each resource that would write Flux's kustomization back, without shardgen's lines.
// A module may serve several clusters, so the remedy gives each the file under its own path, or none if it is new.
func (a *artifact) warnOfTerraform() (warnings problem.List) {
	kustomization := a.kustomizationOf(a.flux)
	for _, name := range a.terraform {
		content, _ := os.ReadFile(a.onDisk(name)) // it is no part of the install
		text := string(content)
		at := terraformBootstrap.FindStringIndex(text)
		ownFile := relative(a.cluster, kustomization)
		if at == nil || a.flux != a.gotk || strings.Contains(text, parentsFile) || strings.Contains(text, ownFile) {
			continue
		}
		cluster := terraformCluster(text[at[1]:])
		if !strings.Contains(cluster, "${") && path.Clean(cluster) != a.cluster {
			continue
		}
		warnings.Warn(problem.Position{File: a.onDisk(name), Line: 1 + strings.Count(text[:at[1]], "\n")},
			"if this flux_bootstrap_git owns "+filepath.ToSlash(a.onDisk(kustomization))+", its next apply puts that back, which stops the shards",
			fmt.Sprintf(`give it kustomization_override = try(file("${path.module}/%s/%s/%s"), null)`, relative(path.Dir(name), "."), cluster, ownFile))
	}
	return warnings
}

// terraformCluster returns a resource's path, as it would stand in a string.
func terraformCluster(resource string) string {
	switch found := terraformPath.FindStringSubmatch(resource); {
	case found == nil:
		return "."
	case found[2] != "":
		return "${" + found[2] + "}"
	default:
		return found[1]
	}
}
