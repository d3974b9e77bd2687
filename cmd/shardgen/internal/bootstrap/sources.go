package bootstrap

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// rootOf returns the folder that stands for a source's artifact, or "" if the repository does not hold it.
func (a *artifact) rootOf(s *survey, source flux.Ref) string {
	if a.isRepository(s, source) {
		return a.root
	}
	if source.Kind != "ExternalArtifact" {
		return ""
	}
	for ref, object := range s.objects {
		var g artifactGenerator
		if ref.Kind != "ArtifactGenerator" || ref.Namespace != source.Namespace || yaml.Unmarshal([]byte(object.MustYaml()), &g) != nil {
			continue
		}
		for _, generated := range g.Spec.Artifacts {
			if generated.Name == source.Name {
				return a.generate(a.aliases(s, g, ref.Namespace), generated.Copy)
			}
		}
	}
	return ""
}

// isRepository reports whether a source is that of Flux's own Kustomization, or has its address.
func (a *artifact) isRepository(s *survey, source flux.Ref) bool {
	own := sourceOf(a.sync)
	if _, declared := s.objects[source]; s.guessing && !declared && source.Kind != "ExternalArtifact" {
		return true
	}
	return source == own || s.address(source) != "" && s.address(source) == s.address(own)
}

var schemeAndUser = regexp.MustCompile(`^\w+://([^@/]*@)?`)

// address returns a source's URL, in a form that is the same for SSH and HTTPS.
func (s *survey) address(source flux.Ref) string {
	object, found := s.objects[source]
	if !found {
		return ""
	}
	url, _ := object.GetString("spec.url") // a Bucket has none
	url = schemeAndUser.ReplaceAllString(strings.ToLower(url), "")
	return strings.TrimSuffix(strings.TrimSuffix(url, "/"), ".git")
}

// artifactGenerator is source-watcher's, which makes artifacts from parts of others.
type artifactGenerator struct {
	Spec struct {
		Sources   []struct{ Alias, Kind, Namespace, Name string }
		Artifacts []struct {
			Name string
			Copy []copyStep
		}
	}
}

type copyStep struct{ From, To string }

// aliases returns the names by which a generator's steps refer to the repository.
func (a *artifact) aliases(s *survey, g artifactGenerator, namespace string) []string {
	var aliases []string
	for _, source := range g.Spec.Sources {
		if a.isRepository(s, flux.Ref{Kind: source.Kind, Namespace: cmp.Or(source.Namespace, namespace), Name: source.Name}) {
			aliases = append(aliases, "@"+source.Alias)
		}
	}
	return aliases
}

// generate makes an artifact whose every step copies a whole folder of the repository. For any other it returns "".
func (a *artifact) generate(aliases []string, steps []copyStep) string {
	root, err := os.MkdirTemp(a.scratch, "generated-")
	if err != nil {
		return ""
	}
	for _, step := range steps {
		from, isFolder := strings.CutSuffix(step.From, "/**")
		alias, from, _ := strings.Cut(from, "/")
		to := path.Clean("/" + strings.TrimPrefix(step.To, "@artifact"))
		content := os.DirFS(filepath.Join(a.root, path.Clean("/"+from)))
		if !isFolder || !slices.Contains(aliases, alias) || os.CopyFS(filepath.Join(root, to), content) != nil {
			return ""
		}
	}
	return root
}
