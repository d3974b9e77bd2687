package bundle

import (
	"cmp"
	"compress/gzip"
	"context"
	_ "crypto/sha512" // the digests that source-controller offers, beside SHA-256
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/tar"
	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/resource"

	"github.com/flux-shardgen/shardgen/generator/internal/input"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

const (
	maxArchiveSize  = 64 << 20
	maxUnpackedSize = 256 << 20
)

// Artifact is a bundle inside the archive of a Flux source.
type Artifact struct {
	// Name is what problems call the archive.
	Name   string
	URL    string
	Digest string
	// Path is the file or folder within the archive.
	Path string
	// Kustomization, if set, has its patches, images and namespace applied, as
	// kustomize-controller does.
	Kustomization *kustomizev1.Kustomization
	// PostBuild, if set, rewrites each Deployment and Service after the build.
	PostBuild func(*resource.Resource) error
}

// Fetch downloads an artifact, verifies its digest and reads the bundle in it.
// Nothing in the archive can write or read a file outside it, or fetch anything.
func Fetch(ctx context.Context, client *http.Client, a Artifact) (*Bundle, error) {
	work, err := os.MkdirTemp("", "shardgen-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	if work, err = filepath.EvalSymlinks(work); err != nil {
		return nil, err
	}
	archive, err := os.Create(filepath.Join(work, "archive"))
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	if err := a.download(ctx, client, archive); err != nil {
		return nil, err
	}
	root := filepath.Join(work, "root")
	if err := unpack(io.NewSectionReader(archive, 0, maxArchiveSize), root); err != nil {
		return nil, problem.New(problem.Position{File: a.Name}, "the archive cannot be unpacked: "+err.Error(),
			fmt.Sprintf("it must be a tar.gz of at most %d MiB unpacked, with no path outside itself", maxUnpackedSize>>20))
	}
	return a.read(ctx, root)
}

func unpack(archive io.Reader, root string) error {
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	// Untar's own limit counts content alone, so empty files could go on for ever.
	bounded := &io.LimitedReader{R: unzipped, N: maxUnpackedSize}
	err = tar.Untar(bounded, root, tar.WithSkipGzip(), tar.WithMaxUntarSize(maxUnpackedSize), tar.WithSkipSymlinks())
	if bounded.N == 0 {
		return errors.New("it is too large")
	}
	return err
}

func (a Artifact) download(ctx context.Context, client *http.Client, to io.Writer) error {
	want, err := digest.Parse(a.Digest)
	if err != nil {
		return problem.New(problem.Position{File: a.Name}, fmt.Sprintf("the digest %q cannot be verified: %v", a.Digest, err),
			"have the source publish a sha256, sha384 or sha512 digest")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.URL, nil)
	if err != nil {
		return fmt.Errorf("%s: %w", a.Name, err)
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("%s: %w", a.Name, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s answered %s", a.Name, a.URL, response.Status)
	}
	verifier := want.Verifier()
	size, err := io.Copy(io.MultiWriter(to, verifier), io.LimitReader(response.Body, maxArchiveSize+1))
	switch {
	case err != nil:
		return fmt.Errorf("%s: downloading %s: %w", a.Name, a.URL, err)
	case size > maxArchiveSize:
		return input.TooLarge(a.Name, maxArchiveSize)
	case !verifier.Verified():
		// Not a refusal: the source may have moved on since its status was read.
		return fmt.Errorf("%s: %s does not match its digest %s; run again, and check source-controller if it persists", a.Name, a.URL, want)
	}
	return nil
}

func (a Artifact) read(ctx context.Context, root string) (*Bundle, error) {
	relative := filepath.Clean(strings.TrimPrefix(a.Path, "/"))
	if !filepath.IsLocal(relative) {
		return nil, problem.New(problem.Position{File: a.Name},
			fmt.Sprintf("the path %q leads outside the archive", a.Path), "give a path within it")
	}
	l := location{Path: filepath.Join(root, relative), Root: root, Artifact: a.Name, Kustomization: a.Kustomization}
	if _, err := os.Stat(l.Path); err != nil {
		return nil, input.Unreadable(l.name(l.Path), err)
	}
	if a.Kustomization != nil && KustomizationIn(l.Path) == "" {
		listed, err := ListManifests(l.Path)
		if err = cmp.Or(err, os.WriteFile(filepath.Join(l.Path, konfig.DefaultKustomizationFileName()), listed, 0o600)); err != nil {
			return nil, l.buildFailed(l.Path, err)
		}
	}
	return l.load(ctx, a.PostBuild)
}
