package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

// The clone holds only what Git would track, and is gone before the program runs.
const installBothWays = `
git init -q --bare origin.git
git --git-dir=origin.git --work-tree="$CHECKOUT" add -A
git --git-dir=origin.git --work-tree="$CHECKOUT" -c user.name=test -c user.email=test@example.com commit -qm Release
git clone -q "file://$PWD/origin.git" clone
GOBIN="$PWD/from-git" go -C clone install -trimpath -ldflags='-s -w' ./cmd/shardgen
go -C clone run -trimpath ./cmd/internal/release -binary "$PWD/from-git/shardgen" -dir "$PWD/dist" archives
rm -rf clone origin.git
mkdir from-archive
tar -xzf dist/shardgen_dev_"$PLATFORM".tar.gz -C from-archive
mv from-archive/shardgen from-archive/kubectl-shardgen`

func TestInstalledFromGitOrAnArchiveItShardsFluxAndIsAKubectlPlugin(t *testing.T) {
	home := fixture.Dir(t, map[string]string{"flux.yaml": read(t, aio)})
	script := exec.Command("sh", "-ec", installBothWays)
	script.Dir = home
	script.Env = append(os.Environ(), "CGO_ENABLED=0", "CHECKOUT="+fixture.Path(), "PLATFORM="+runtime.GOOS+"_"+runtime.GOARCH)
	out, err := script.CombinedOutput()
	require.NoError(t, err, "%s", out)

	for folder, typed := range map[string]string{"from-git": "shardgen", "from-archive": "kubectl shardgen"} {
		reset(t)
		path := "PATH=" + filepath.Join(home, folder) + ":" + filepath.Dir(box.Kubectl)
		shell(t, home, typed+" init overlay-"+folder+" --bundle flux.yaml --image shardgen:v1", path)
		shell(t, home, typed+" apply --check --bundle flux.yaml --policy overlay-"+folder+"/policy.yaml", path)
		assert.Contains(t, shardArgs(t, shard0), "--watch-label-selector="+keyLabel+"=shard0", folder)
		assert.Contains(t, shell(t, home, typed+" status --help", path), "\n  "+typed+" status")
	}
}
