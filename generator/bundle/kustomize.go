package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/kustomize"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/flux-shardgen/shardgen/generator/internal/input"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// buildResult is what the process that runs kustomize hands back.
type buildResult struct {
	// Workloads are the Deployments and Services, as YAML. Others are the rest of usedKinds.
	// Only a whole build has Unused, and is Partial if it left out something remote.
	Workloads, Others, Unused []string
	Partial                   bool
	// Prefix and Suffix are what the top kustomization adds to names.
	Prefix, Suffix string
	// WrittenNames are the names that Deployments have in their files.
	WrittenNames []string
	Problems     problem.List
}

// read returns the bundle in what kustomize made of a folder. Its lines count in the
// objects as built, since patches leave no line in any one file.
func (l location) read(result buildResult, postBuild func(*resource.Resource) error) (_ *Bundle, err error) {
	var manifests strings.Builder
	for i, text := range slices.Concat(result.Workloads, result.Others) {
		if postBuild != nil && i < len(result.Workloads) {
			if text, err = rewrite(text, postBuild); err != nil {
				return nil, err
			}
		}
		manifests.WriteString("---\n" + text)
	}
	b, err := Read(l.name(l.Path)+" (built)", strings.NewReader(manifests.String()))
	if err != nil {
		return nil, err
	}
	for _, d := range slices.Concat(b.Deployments, b.Shards) {
		d.patchNames = result.patchNames(d.Name)
	}
	return b, nil
}

func (l location) runBuild(ctx context.Context) (buildResult, error) {
	result, err := buildInOwnProcess(ctx, l)
	if err != nil {
		return result, fmt.Errorf("%s: running kustomize: %w", l.name(l.Path), err)
	}
	return result, result.Problems.Err()
}

func rewrite(text string, postBuild func(*resource.Resource) error) (string, error) {
	if (input.Document{Text: text}).Oversized() {
		return text, nil // Read refuses it
	}
	node, err := yaml.Parse(text)
	if err != nil {
		return "", err
	}
	object := &resource.Resource{RNode: *node}
	if err := postBuild(object); err != nil {
		return "", err
	}
	rewritten, err := object.AsYAML()
	return string(rewritten), err
}

// patchNames returns the name that the top kustomization's patches see, which
// lacks its own prefix and suffix, and then the name with none at all.
func (r buildResult) patchNames(built string) []string {
	name := strings.TrimSuffix(strings.TrimPrefix(built, r.Prefix), r.Suffix)
	longest := ""
	for _, written := range r.WrittenNames {
		if len(written) > len(longest) && strings.Contains(name, written) {
			longest = written
		}
	}
	return []string{name, cmp.Or(longest, name)}
}

// runKustomize changes how the whole process reaches the network, so it needs one of its own.
func (g *guard) runKustomize() (buildResult, error) {
	result := buildResult{Prefix: g.top.NamePrefix, Suffix: g.top.NameSuffix, WrittenNames: g.deployments, Partial: g.partial}
	http.DefaultTransport = g // kustomize downloads without asking its file system
	objects, err := kustomize.Build(g, g.Path)
	if err = cmp.Or(g.refusal, err); err != nil {
		return buildResult{}, err
	}
	size := 0
	for _, object := range objects.Resources() {
		kind := object.GetKind()
		if !g.Whole && !slices.Contains(usedKinds, kind) {
			continue
		}
		text, err := object.AsYAML()
		size += len(text)
		switch {
		case err != nil:
			return buildResult{}, err
		case size > maxSize:
			return buildResult{}, input.TooLarge(g.name(g.Path)+" (built)", maxSize)
		case kind == "Deployment" || kind == "Service":
			result.Workloads = append(result.Workloads, string(text))
		case slices.Contains(usedKinds, kind):
			result.Others = append(result.Others, string(text))
		default:
			result.Unused = append(result.Unused, string(text))
		}
	}
	return result, nil
}

// buildFailed makes a refusal of kustomize's error, and leaves one of shardgen's as it is.
func (l location) buildFailed(path string, err error) problem.List {
	if problems, refused := errors.AsType[problem.List](err); refused {
		return problems
	}
	return problem.List{{Position: problem.Position{File: l.name(path)},
		Message: "kustomize cannot build it: " + lastWords(strings.ReplaceAll(err.Error(), l.Root, l.Artifact)),
		Remedy:  `fix it until "kustomize build" passes`}}
}

// lastWords fits an error of kustomize's on a line. It begins with each folder on the way, may quote a whole
// patch, and ends with the cause.
func lastWords(text string) string {
	const limit = 300
	letters := []rune(strings.Join(strings.Fields(text), " "))
	if len(letters) <= limit {
		return string(letters)
	}
	return "…" + string(letters[len(letters)-limit:])
}
