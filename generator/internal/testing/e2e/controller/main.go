// Command controller stands in for a Flux controller on a real node. Like one,
// it calls the API server before it opens its health port, and answers canaries.
// With --stall, it is a proxy that never answers instead.
package main

import (
	"bytes"
	"context"
	"log"
	"net/http"
	"runtime"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/flux"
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
	mapping, err := c.RESTMapper().RESTMapping(flux.HelmRelease.GroupKind)
	if err != nil {
		return err
	}
	go func() {
		log.Fatal(http.ListenAndServe(health, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	}()

	for ; ; time.Sleep(500 * time.Millisecond) {
		releases := &unstructured.UnstructuredList{}
		releases.SetGroupVersionKind(mapping.GroupVersionKind)
		if err := c.List(ctx, releases, client.MatchingLabelsSelector{Selector: selector}); err != nil {
			log.Print(err)
		}
		for _, release := range releases.Items {
			if err := standin.Answer(ctx, c, flux.Get(flux.HelmController), &release); err != nil {
				log.Print(err)
			}
		}
	}
}
