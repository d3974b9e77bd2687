package bundle

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/fluxcd/pkg/kustomize"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/flux-shardgen/shardgen/generator/problem"
)

func hasKustomization(dir string) bool {
	return slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	})
}

func buildLocal(dir string) (*Bundle, error) {
	built, err := kustomize.Build(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return nil, buildFailed(dir, err)
	}
	return fromBuild(dir, built, nil)
}

func buildFailed(name string, err error) error {
	return problem.New(problem.Position{File: name}, "kustomize cannot build it: "+err.Error(), `fix it until "kustomize build" passes`)
}

// fromBuild reads kustomize's result. Its lines count in the Deployments and
// Services as built, since patches leave no line in any one file.
func fromBuild(name string, built resmap.ResMap, postBuild func(*resource.Resource) error) (*Bundle, error) {
	var manifests bytes.Buffer
	for _, object := range built.Resources() {
		if kind := object.GetKind(); kind != "Deployment" && kind != "Service" {
			continue
		}
		if postBuild != nil {
			if err := postBuild(object); err != nil {
				return nil, err
			}
		}
		text, err := object.AsYAML()
		if err != nil {
			return nil, buildFailed(name, err)
		}
		manifests.WriteString("---\n")
		manifests.Write(text)
	}
	return Read(name+" (built)", &manifests)
}
