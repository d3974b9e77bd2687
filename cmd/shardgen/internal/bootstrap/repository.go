package bootstrap

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/kustomize"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

const (
	componentsFile = "gotk-components.yaml"
	useInit        = `for a Flux that "flux bootstrap" did not install, use "shardgen init"`
)

// repository is the layout that "flux bootstrap" left. Its paths are those of the
// source's artifact: slash-separated, and from the top.
type repository struct {
	// top is where the repository is on disk, as the user would name it.
	top string
	// cluster is the folder that sync applies, and flux the one in it that holds Flux itself.
	cluster, flux string
	// components are the gotk-components.yaml files that flux is built from.
	components []string
	// sync is the Flux Kustomization by which Flux applies itself.
	sync *kustomizev1.Kustomization
	// ignore is spec.ignore of sync's source.
	ignore string
}

func locate(clusterDir string) (*repository, error) {
	fluxDir, err := findFlux(clusterDir)
	if err != nil {
		return nil, err
	}
	// The bundle's reader has limits, and names the line of a fault. kustomize does neither.
	if _, err := bundle.Load(fluxDir); err != nil {
		return nil, err
	}
	disk := &recordingDisk{FileSystem: filesys.MakeFsOnDisk()}
	built, err := kustomize.Build(disk, fluxDir)
	if err != nil {
		return nil, err
	}
	r := &repository{}
	absolute, err := r.findSync(built, clusterDir, fluxDir)
	if err != nil {
		return nil, err
	}
	r.flux = path.Join(r.cluster, filepath.Base(fluxDir))
	for _, file := range disk.components {
		r.components = append(r.components, relative(absolute, file))
	}
	for _, source := range built.Resources() {
		if ref := r.sync.Spec.SourceRef; source.GetKind() == ref.Kind && source.GetName() == ref.Name {
			r.ignore, _ = source.GetString("spec.ignore") // most have none
		}
	}
	return r, nil
}

// findFlux returns the folder of Flux's own manifests, which is named after its namespace.
func findFlux(clusterDir string) (string, error) {
	at := problem.Position{File: clusterDir}
	entries, err := os.ReadDir(clusterDir)
	if err != nil {
		return "", problem.New(at, "is not a folder that can be read", `pass the --path that "flux bootstrap" was given`)
	}
	var found []string
	for _, entry := range entries {
		if dir := filepath.Join(clusterDir, entry.Name()); holdsFlux(dir) {
			found = append(found, dir)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return "", problem.New(at, "holds more than one Flux: "+strings.Join(found, " and "), useInit)
	case holdsFlux(clusterDir):
		return "", problem.New(at, "is the folder of Flux's own manifests", "pass the cluster's, which is "+filepath.Join(clusterDir, ".."))
	}
	return "", problem.New(at, "has no folder with a kustomization.yaml and a gotk-sync.yaml",
		`pass the --path that "flux bootstrap" was given; `+useInit)
}

func holdsFlux(dir string) bool {
	return kustomizationIn(dir) != "" && (exists(filepath.Join(dir, "gotk-sync.yaml")) || exists(filepath.Join(dir, componentsFile)))
}

// findSync finds the Flux Kustomization whose path leads to clusterDir, which
// also tells where the repository's top is. It returns that as an absolute path.
func (r *repository) findSync(built resmap.ResMap, clusterDir, fluxDir string) (string, error) {
	absolute, _, err := filesys.MakeFsOnDisk().CleanedAbs(clusterDir)
	if err != nil {
		return "", err
	}
	candidates, err := fluxKustomizations(built)
	if err != nil {
		return "", err
	}
	at := problem.Position{File: fluxDir}
	if len(candidates) == 0 {
		return "", problem.New(at, "holds no Flux Kustomization, so Flux does not apply it", useInit)
	}
	// The path "./" fits any folder, so it comes last.
	slices.SortStableFunc(candidates, func(a, b *kustomizev1.Kustomization) int { return len(pathOf(b)) - len(pathOf(a)) })
	for _, k := range candidates {
		if top := absolute.Join(relative(pathOf(k), ".")); filepath.Join(top, pathOf(k)) == absolute.String() {
			r.sync = k
			r.cluster = pathOf(k)
			r.top = top
			if !filepath.IsAbs(clusterDir) {
				r.top = fromHere(top)
			}
			return top, nil
		}
	}
	return "", problem.New(at,
		fmt.Sprintf("its Flux Kustomization %s applies %s, which is not %s", candidates[0].Name, candidates[0].Spec.Path, clusterDir),
		"pass that folder, or correct spec.path in gotk-sync.yaml")
}

// fromHere returns the way from the working folder to an absolute path, if there is one.
func fromHere(absolute string) string {
	here, _, _ := filesys.MakeFsOnDisk().CleanedAbs(".")
	way, _ := filepath.Rel(here.String(), absolute)
	return cmp.Or(way, absolute)
}

// onDisk returns a path as the user would name it.
func (r *repository) onDisk(name string) string {
	return filepath.Join(r.top, filepath.FromSlash(name))
}

func (r *repository) refuse(name, message, remedy string) error {
	return problem.New(problem.Position{File: r.onDisk(name)}, message, remedy)
}

// kustomizationIn returns the name of a folder's kustomization file, or "".
func kustomizationIn(dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if exists(filepath.Join(dir, name)) {
			return name
		}
	}
	return ""
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

// relative returns the way from one folder of the repository to a path in it.
func relative(from, to string) string {
	way, _ := filepath.Rel(filepath.FromSlash(from), filepath.FromSlash(to)) // both are within the top
	return filepath.ToSlash(way)
}

// recordingDisk notes where a build finds Flux's components, which clusters may share.
type recordingDisk struct {
	filesys.FileSystem
	components []string
}

func (d *recordingDisk) ReadFile(file string) ([]byte, error) {
	text, err := d.FileSystem.ReadFile(file)
	if err == nil && filepath.Base(file) == componentsFile && !slices.Contains(d.components, file) {
		d.components = append(d.components, file)
	}
	return text, err
}
