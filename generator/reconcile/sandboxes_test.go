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

// Runs look at the whole cluster, so the tests take turns on this one.
var box *sandbox.Sandbox

var (
	// free holds the sandboxes that no parallel test has. taken holds the others, by the name of the test.
	free  = make(chan *sandbox.Sandbox, 2)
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
	if box = boxes[0]; err == nil {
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

// parallel gives a test and its subtests a sandbox of their own, once all the other tests have had their turn.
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
	return box
}
