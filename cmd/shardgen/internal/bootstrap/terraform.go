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

var terraformBootstrap = regexp.MustCompile(`(?m)^\s*resource\s+"?flux_bootstrap_git\b`)

func isTerraform(name string) bool {
	return (path.Ext(name) == ".tf" || path.Ext(name) == ".tofu") && !strings.Contains(name, ".terraform/")
}

// warnOfTerraform names each resource that would write Flux's kustomization back, without shardgen's lines.
func (a *artifact) warnOfTerraform() problem.List {
	kustomization := a.kustomizationOf(a.flux)
	var warnings problem.List
	for _, name := range a.terraform {
		content, _ := os.ReadFile(a.onDisk(name)) // it is no part of the install
		text := string(content)
		at := terraformBootstrap.FindStringIndex(text)
		keepsLines := strings.Contains(text, parentsFile) || strings.Contains(text, path.Join(path.Base(a.flux), path.Base(kustomization)))
		if at == nil || keepsLines {
			continue
		}
		warnings.Warn(problem.Position{File: a.onDisk(name), Line: 1 + strings.Count(text[:at[1]], "\n")},
			"if this flux_bootstrap_git owns "+filepath.ToSlash(a.onDisk(kustomization))+", its next apply puts that back, which deletes the shards",
			fmt.Sprintf(`give it kustomization_override = file("${path.module}/%s")`, relative(path.Dir(name), kustomization)))
	}
	return warnings
}
