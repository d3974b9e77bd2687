package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func testRelease(t *testing.T) release {
	return release{version: "v1.2.3", dir: t.TempDir(), compile: func(p platform) ([]byte, error) { return []byte(p.os + "/" + p.arch), nil }}
}

func untar(t *testing.T, r io.Reader) map[string]string {
	t.Helper()
	files := map[string]string{}
	archive := tar.NewReader(r)
	for header, err := archive.Next(); !errors.Is(err, io.EOF); header, err = archive.Next() {
		require.NoError(t, err)
		content, err := io.ReadAll(archive)
		require.NoError(t, err)
		files[header.Name] = string(content)
	}
	return files
}

func TestArchivesHoldTheBinaryAtTheirRootAndMatchTheirChecksums(t *testing.T) {
	first := testRelease(t)
	second := testRelease(t)
	require.NoError(t, first.writeArchives())
	require.NoError(t, second.writeArchives())
	checksums, err := os.ReadFile(filepath.Join(second.dir, "checksums.txt"))
	require.NoError(t, err)
	require.Equal(t, 4, bytes.Count(checksums, []byte("\n")))

	for _, p := range archivePlatforms {
		name := "shardgen_v1.2.3_" + p.os + "_" + p.arch + ".tar.gz"
		archive, err := os.ReadFile(filepath.Join(first.dir, name))
		require.NoError(t, err)
		assert.Contains(t, string(checksums), fmt.Sprintf("%x  %s\n", sha256.Sum256(archive), name), "a second build gives the same bytes")
		unzipped, err := gzip.NewReader(bytes.NewReader(archive))
		require.NoError(t, err)
		assert.Equal(t, map[string]string{"shardgen": p.os + "/" + p.arch}, untar(t, unzipped))
	}
}

func TestPushPublishesANonRootImageWithRootsForBothArchitectures(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	r := testRelease(t)
	r.image = strings.TrimPrefix(server.URL, "http://") + "/shardgen:test"
	require.NoError(t, r.push())

	tag, err := name.NewTag(r.image)
	require.NoError(t, err)
	for _, arch := range []string{"amd64", "arm64"} {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		require.NoError(t, err)
		config, err := image.ConfigFile()
		require.NoError(t, err)
		assert.Equal(t, "65532:65532", config.Config.User)
		files := untar(t, mutate.Extract(image))
		assert.Equal(t, "linux/"+arch, files["shardgen"])
		assert.True(t, x509.NewCertPool().AppendCertsFromPEM([]byte(files["etc/ssl/certs/ca-certificates.crt"])))
	}
}
