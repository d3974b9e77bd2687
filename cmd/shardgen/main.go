// Command shardgen builds Flux shards from an install bundle and a policy,
// applies them safely, and tells when one has stopped working.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

func main() {
	// Whatever these would log also comes back as an error.
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal lets the run give up its Lease; a second one kills it.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args, os.Stdin, os.Stdout, os.Stderr))
}
