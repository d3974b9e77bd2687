package bundle

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	securefs "github.com/fluxcd/pkg/kustomize/filesys"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/flux-shardgen/shardgen/generator/internal/input"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// guard is kustomize's file system and network. It holds what kustomize reads
// to the bundle's size, and keeps the build of an artifact within the artifact.
type guard struct {
	filesys.FileSystem
	location
	network http.RoundTripper

	// replaced holds the files that kustomize gets in place of those on disk.
	replaced map[string][]byte
	counted  map[string]bool
	size     int64
	// refusal is the first one. kustomize swallows the errors of ReadFile, or flattens them to text.
	refusal error

	// What has been read so far. The maps are by path.
	yaml        input.Parser
	top         *folder
	folders     map[string]*folder
	files       map[string][]*object
	deployments []string
	// partial is true once a whole build has left out something remote.
	partial bool
}

// newGuard also reads and trims the kustomization at l.
func newGuard(l location) (*guard, error) {
	g := &guard{
		FileSystem: filesys.MakeFsOnDisk(),
		location:   l,
		network:    http.DefaultTransport,
		replaced:   map[string][]byte{},
		counted:    map[string]bool{},
		folders:    map[string]*folder{},
		files:      map[string][]*object{},
	}
	dir, _, err := g.CleanedAbs(l.Path)
	if err == nil && l.Root != "" {
		g.FileSystem, err = securefs.MakeFsOnDiskSecure(l.Root)
	}
	if err != nil {
		return nil, err
	}
	file := KustomizationIn(dir.String())
	switch {
	case l.Kustomization != nil:
		file, err = g.addFluxSettings(dir.String())
	case file == "":
		file = dir.Join(konfig.DefaultKustomizationFileName())
		g.replaced[file], err = generateKustomization(dir.String(), false)
	}
	if err != nil {
		return nil, err
	}
	g.top = g.folder(file, 0)
	g.trim(g.top)
	return g, g.refusal
}

func (g *guard) refuse(err error) { g.refusal = cmp.Or(g.refusal, err) }

func (g *guard) isFile(path string) bool { return !isDir(path) && g.Exists(path) }

func (g *guard) ReadFile(path string) ([]byte, error) {
	if isKustomization(path) && !g.counted[path] && g.isFile(path) {
		g.trim(g.folder(path, 0)) // a remote base, which kustomize has just cloned
	}
	if g.countFile(path); g.refusal != nil {
		return nil, g.refusal
	}
	if text, replaced := g.replaced[path]; replaced {
		return text, nil
	}
	return g.FileSystem.ReadFile(path)
}

// text returns a file's text. It returns none if there is no such file, or after a refusal.
func (g *guard) text(path string) string {
	if generated, found := g.replaced[path]; found {
		return string(generated)
	}
	if g.countFile(path); g.refusal != nil || !g.counted[path] {
		return ""
	}
	text, err := input.ReadFile(g.name(path), path, maxSize)
	g.refuse(err)
	return text
}

// countFile adds a file to the bundle's size, once however often it is named.
func (g *guard) countFile(path string) {
	if g.counted[path] || !g.isFile(path) {
		return
	}
	g.counted[path] = true
	if info, err := os.Stat(path); err == nil {
		g.count(info.Size())
	}
}

func (g *guard) count(size int64) {
	if g.size += size; g.size > maxSize {
		g.refuse(input.TooLarge(g.name(g.Path), maxSize))
	}
}

// RoundTrip downloads a file that a kustomization names by URL.
func (g *guard) RoundTrip(request *http.Request) (*http.Response, error) {
	if g.checkLocal(request.URL.String()); g.refusal != nil {
		return nil, g.refusal
	}
	response, err := g.network.RoundTrip(request)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxSize+1))
	g.count(int64(len(content)))
	if err = cmp.Or(g.refusal, err); err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(content))
	return response, nil
}

// remote matches what kustomize downloads or clones.
var remote = regexp.MustCompile(`(?i)^(https?:|(ssh|file)://|git::|github\.com[/:]|[a-z][a-z0-9-]*@.*[/:])`)

// checkLocal refuses a remote path in an artifact, at the line of a kustomization that names it.
func (g *guard) checkLocal(path string) {
	if !g.offline() || !remote.MatchString(path) {
		return
	}
	at := problem.Position{File: g.name(g.Path)}
	for _, file := range slices.Sorted(maps.Keys(g.folders)) {
		if before, _, found := strings.Cut(g.folders[file].text, path); found {
			at = problem.Position{File: g.name(file), Line: 1 + strings.Count(before, "\n")}
			break
		}
	}
	g.refuse(problem.New(at, fmt.Sprintf("%q is outside the artifact, where its digest does not reach", path),
		"commit a copy of it to the source, and name that"))
}
