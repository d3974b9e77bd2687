package reconcile_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

const module = "github.com/flux-shardgen/shardgen/"

var (
	impureImports = []string{
		"k8s.io/client-go", "sigs.k8s.io/controller-runtime", "github.com/fluxcd/pkg/ssa", "net/http", "os", "math/rand", "crypto/rand",
	}
	clockReads = []string{"Now", "NowMicro", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"}
)

// This holds for all that the steps of a run can reach, so a new package needs no entry here.
func TestARunReachesTheClusterAndTheClockOnlyThroughItsInterface(t *testing.T) {
	// The policy's package also reads its file, which a run never asks of it.
	visited := map[string]bool{"generator/policy": true}
	for queue := []string{"generator/rollout", "generator/placement", "generator/prune"}; len(queue) > 0; queue = queue[1:] {
		if dir := queue[0]; !visited[dir] {
			visited[dir] = true
			own, breaches := inspect(t, dir)
			queue = append(queue, own...)
			assert.Empty(t, breaches, dir)
		}
	}
	for _, name := range []string{"run", "plan", "health", "flux", "state"} {
		assert.True(t, visited["generator/"+name], name)
	}

	_, breaches := inspect(t, "generator/cluster")
	assert.Subset(t, breaches, []string{"k8s.io/client-go/rest", "time.Now"}, "an impure package is found out")
}

// inspect returns the project's own packages that one imports, and all that makes it impure.
func inspect(t *testing.T, dir string) (own, breaches []string) {
	t.Helper()
	paths, err := filepath.Glob(fixture.Path(dir, "*.go"))
	require.NoError(t, err)
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		require.NoError(t, err)
		for _, spec := range file.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			if inside, found := strings.CutPrefix(name, module); found {
				own = append(own, inside)
			}
			if slices.ContainsFunc(impureImports, func(impure string) bool { return strings.HasPrefix(name+"/", impure+"/") }) {
				breaches = append(breaches, name)
			}
		}
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok && slices.Contains(clockReads, selector.Sel.Name) {
				if pkg, ok := selector.X.(*ast.Ident); ok && (pkg.Name == "time" || pkg.Name == "metav1") {
					breaches = append(breaches, pkg.Name+"."+selector.Sel.Name)
				}
			}
		}
	}
	return own, breaches
}
