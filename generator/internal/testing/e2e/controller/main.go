// Command controller stands in for a Flux controller on a real node. Like one,
// it calls the API server before it opens its health port, and answers canaries.
// With --stall, it is a proxy that never answers instead.
package main

import (
	"bytes"
	"context"
	"errors"
	"log"
	"net/http"
	"runtime"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/standin"
)

func main() {
	stall := pflag.String("stall", "", "the address on which to be a stalling proxy")
	health := pflag.String("health-addr", ":9440", "")
	watch := pflag.String("watch-label-selector", "", "")
	pflag.Duration("requeue-dependency", 0, "")
	pflag.CommandLine.ParseErrorsAllowlist.UnknownFlags = true
	pflag.Parse()

	if *stall != "" {
		log.Fatal(http.ListenAndServe(*stall, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			log.Println(r.Method, r.Host)
			<-r.Context().Done()
		})))
	}
	log.Fatal(run(context.Background(), *health, *watch))
}

func run(ctx context.Context, health, watch string) error {
	// As large as a real controller's caches, so that a low memory limit kills it.
	defer runtime.KeepAlive(bytes.Repeat([]byte{1}, 32<<20))

	selector, err := labels.Parse(watch)
	if err != nil {
		return err
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	c, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	log.Print("calling the API server")
	if _, err := c.RESTMapper().RESTMapping(flux.HelmRelease.GroupKind); err != nil {
		return err
	}
	go func() {
		log.Fatal(http.ListenAndServe(health, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	}()

	// It is not told which controller it plays, and each of a parent's has a canary.
	for ; ; time.Sleep(500 * time.Millisecond) {
		for _, name := range []string{flux.HelmController, flux.SourceController} {
			if err := answer(ctx, c, name, selector); err != nil {
				log.Print(err)
			}
		}
	}
}

// answer records the pings of a controller's canaries.
func answer(ctx context.Context, c client.Client, name string, selector labels.Selector) error {
	controller := flux.Get(name)
	mapping, err := c.RESTMapper().RESTMapping(controller.Kinds[0].GroupKind)
	if err != nil {
		return err
	}
	objects := &unstructured.UnstructuredList{}
	objects.SetGroupVersionKind(mapping.GroupVersionKind)
	err = c.List(ctx, objects, client.MatchingLabelsSelector{Selector: selector})
	for _, o := range objects.Items {
		err = errors.Join(err, standin.Answer(ctx, c, controller, &o))
	}
	return err
}
