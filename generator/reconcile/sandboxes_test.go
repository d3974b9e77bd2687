package reconcile_test

import (
	"errors"
	"flag"
	"log"
	"path"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

var (
	// Runs look at the whole cluster, so the tests take turns. free holds the sandboxes that no test has.
	// taken holds the others, by the name of the test.
	free  = make(chan *sandbox.Sandbox, 3)
	taken sync.Map
)

func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() { // every test here needs an API server
		return
	}
	boxes := make([]*sandbox.Sandbox, cap(free))
	var starting errgroup.Group
	for i := range boxes {
		starting.Go(func() (err error) {
			boxes[i], err = sandbox.Start(sandbox.CRDs())
			free <- boxes[i]
			return err
		})
	}
	err := starting.Wait()
	if err == nil {
		m.Run()
	}
	for _, started := range boxes {
		if started != nil {
			err = errors.Join(err, started.Stop())
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}

// parallel gives a test and its subtests a sandbox of their own.
func parallel(t *testing.T) {
	t.Helper()
	t.Parallel()
	own := <-free
	taken.Store(t.Name(), own)
	t.Cleanup(func() { free <- own })
}

func boxOf(t *testing.T) *sandbox.Sandbox {
	for name := t.Name(); name != "."; name = path.Dir(name) {
		if own, found := taken.Load(name); found {
			return own.(*sandbox.Sandbox)
		}
	}
	t.Fatal("the test has no sandbox; call parallel first")
	return nil
}
