package bootstrap

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

const (
	passTheFolder = `pass the --path that "flux bootstrap" was given, or the sync.path of a FluxInstance that Flux itself applies; `
	useInit       = `for a Flux that is installed otherwise, give its controllers --watch-label-selector=!sharding.fluxcd.io/key ` +
		`as "Other ways in" in the install guide shows, and then run "shardgen init DIR --bundle cluster:live/flux-system --image IMAGE"`
)

// repository is the layout of one cluster. Its paths are those of the
// source's artifact: slash-separated, and from the top.
type repository struct {
	// top is where the repository is on disk, as the user would name it.
	top string
	// cluster is the folder that sync applies, and flux the one that gets the anchor and, without
	// flux-operator, the parent patch. gotk is the one that "flux bootstrap" wrote, if any. They may be the same.
	cluster, flux, gotk string
	// sync is the Flux Kustomization at the cluster's root, and installer the one that applies the folder flux.
	sync, installer *kustomizev1.Kustomization
	// ignore is spec.ignore of sync's source.
	ignore string
	// instance is nil unless flux-operator makes Flux.
	instance *instance
	// whyLive says why the Job cannot build the parents from the repository, or is "".
	whyLive string
}

// locate returns the layouts that the cluster's folder allows, the likeliest first.
func locate(ctx context.Context, clusterDir string) ([]*repository, error) {
	fluxDir, err := findFlux(clusterDir)
	if err != nil {
		return nil, err
	}
	if fluxDir == "" {
		return guessLayouts(clusterDir)
	}
	built, err := bundle.Folder{Path: fluxDir, Stock: newInstance(usualNamespace).outline()}.Build(ctx)
	if err != nil {
		return nil, err
	}
	candidates, err := fluxKustomizations(built.Objects)
	if err != nil || len(candidates) == 0 {
		return guessLayouts(clusterDir)
	}
	r := &repository{}
	if err := r.findSync(candidates, clusterDir, fluxDir); err != nil {
		return nil, err
	}
	r.readIgnore(built.Objects)
	r.gotk = r.flux
	// The cluster's kustomization may list Flux's files one by one, or take the controllers from elsewhere.
	listsFiles := bundle.KustomizationIn(fluxDir) == "" && bundle.KustomizationIn(r.onDisk(r.cluster)) != ""
	if listsFiles || !slices.ContainsFunc(built.Objects, runsFlux) || exists(r.onDisk(path.Join(r.cluster, parentsFile))) {
		r.flux = r.cluster
	}
	return []*repository{r}, nil
}

const usualNamespace = "flux-system"

// guessLayouts supposes that a Kustomization with the usual names applies the folder. Its source's
// top is that of the clone or, for an image or a bucket, any folder on the way down from there.
func guessLayouts(clusterDir string) ([]*repository, error) {
	dir, _, err := filesys.MakeFsOnDisk().CleanedAbs(clusterDir)
	if err != nil {
		return nil, err
	}
	var layouts []*repository
	for top := dir.String(); top != filepath.Dir(top); top = filepath.Dir(top) {
		sync := &kustomizev1.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: usualNamespace, Name: usualNamespace}}
		sync.Spec.Path = relative(top, dir.String())
		r := &repository{}
		r.settle(sync, top, dir.String(), filepath.IsAbs(clusterDir))
		if layouts = slices.Insert(layouts, 0, r); r.isClone() {
			return layouts, nil
		}
	}
	return nil, problem.New(problem.Position{File: clusterDir},
		"has no gotk-sync.yaml with a Flux Kustomization, and is in no Git clone", passTheFolder+useInit)
}

func (r *repository) isClone() bool { return exists(r.onDisk(".git")) }

func (r *repository) readIgnore(built objects) {
	for _, source := range built {
		if refOf(source) == sourceOf(r.sync) {
			r.ignore, _ = source.GetString("spec.ignore") // most have none
		}
	}
}

// findFlux returns the folder that "flux bootstrap" wrote: clusterDir, one in it, or "".
func findFlux(clusterDir string) (string, error) {
	at := problem.Position{File: clusterDir}
	entries, err := os.ReadDir(clusterDir)
	if err != nil {
		return "", problem.New(at, "is not a folder that can be read", strings.TrimSuffix(passTheFolder, "; "))
	}
	var found []string
	for _, entry := range entries {
		switch dir := filepath.Join(clusterDir, entry.Name()); {
		case !holdsFlux(dir):
		case !entry.IsDir():
			return "", problem.New(problem.Position{File: dir}, "is a link, which Flux's source leaves out", "put a copy in its place")
		default:
			found = append(found, dir)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return "", problem.New(at, "holds more than one Flux: "+strings.Join(found, " and "), "pass the folder of the one to shard")
	case holdsFlux(clusterDir):
		return clusterDir, nil
	}
	return "", nil
}

func holdsFlux(dir string) bool {
	return exists(filepath.Join(dir, "gotk-sync.yaml")) || exists(filepath.Join(dir, "gotk-components.yaml"))
}

// runsFlux knows the one controller that every cluster here has, whatever its image is called.
func runsFlux(object *resource.Resource) bool {
	return object.GetKind() == "Deployment" && strings.Contains(object.MustYaml(), flux.KustomizeController)
}

// findSync finds the Flux Kustomization whose path leads to fluxDir or to the
// folder above it, which also tells where the repository's top is.
func (r *repository) findSync(candidates []*kustomizev1.Kustomization, clusterDir, fluxDir string) error {
	absolute, _, err := filesys.MakeFsOnDisk().CleanedAbs(fluxDir)
	if err != nil {
		return err
	}
	// The path "./" fits any folder, so it comes last.
	slices.SortStableFunc(candidates, func(a, b *kustomizev1.Kustomization) int { return len(pathOf(b)) - len(pathOf(a)) })
	for _, k := range candidates {
		dirs := []string{absolute.Join(".."), absolute.String()}
		// "flux bootstrap" names its folder after the namespace. One of another name that the user passed is the cluster's.
		if fluxDir == clusterDir && filepath.Base(absolute.String()) != k.Namespace {
			slices.Reverse(dirs)
		}
		for _, dir := range dirs {
			if top := filepath.Join(dir, relative(pathOf(k), ".")); filepath.Join(top, pathOf(k)) == dir {
				r.settle(k, top, absolute.String(), filepath.IsAbs(clusterDir))
				return nil
			}
		}
	}
	return problem.New(problem.Position{File: fluxDir},
		fmt.Sprintf("its Flux Kustomization %s applies %s, which is not %s", candidates[0].Name, candidates[0].Spec.Path, clusterDir),
		"pass that folder, or correct spec.path in gotk-sync.yaml")
}

// settle takes the absolute paths of the repository's top and of Flux's manifests.
func (r *repository) settle(sync *kustomizev1.Kustomization, top, fluxDir string, nameAbsolutely bool) {
	r.sync = sync
	r.cluster = pathOf(sync)
	r.flux = relative(top, fluxDir)
	r.top = top
	if !nameAbsolutely {
		r.top = fromHere(top)
	}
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

// kustomizationOf returns the path that a folder's kustomization has, or would have.
func (r *repository) kustomizationOf(dir string) string {
	file := cmp.Or(bundle.KustomizationIn(r.onDisk(dir)), konfig.DefaultKustomizationFileName())
	return path.Join(dir, filepath.Base(file))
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
