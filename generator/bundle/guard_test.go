package bundle

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// These forms cannot name a test's own server, so they are never given to kustomize.
func TestGitShorthandsAreRemoteAndLookAlikeFilesAreNot(t *testing.T) {
	for _, path := range []string{"github.com/org/repo", "GitHub.com:org/repo", "git@git.example:org/repo"} {
		assert.True(t, remote.MatchString(path), path)
	}
	for _, path := range []string{"http-route.yaml", "flux@v2.yaml", "vendor/github.com/org/repo", "apiVersion: v1\nurl: https://a.example"} {
		assert.False(t, remote.MatchString(path), path)
	}
}
