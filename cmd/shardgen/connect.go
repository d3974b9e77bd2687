package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flux-shardgen/shardgen/generator/reconcile"
)

// requestTimeout keeps one hung request from using up a whole run.
const requestTimeout = 30 * time.Second

func (a *app) connect(ctx context.Context) (*reconcile.Cluster, error) {
	if a.cluster != nil {
		return a.cluster, nil
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = a.kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: a.kubeContext}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; pass --kubeconfig, or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	if config.Proxy == nil {
		config.Proxy = proxyFor
	}
	config.UserAgent = "shardgen/" + currentVersion()
	config.Timeout = min(requestTimeout, cmp.Or(a.timeout, requestTimeout))
	config.WarningHandler = rest.NewWarningWriter(a.stderr, rest.WarningWriterOptions{Deduplicate: true})
	a.cluster, err = reconcile.Connect(ctx, config, slog.New(a.console.Handler()))
	return a.cluster, err
}

// httpClient soon gives up on a server that does not answer, since healing waits for the bundle's download.
func httpClient() *http.Client {
	const answer = 5 * time.Second
	transport := &http.Transport{Proxy: proxyFor, DialContext: (&net.Dialer{Timeout: answer}).DialContext, ResponseHeaderTimeout: answer}
	return &http.Client{Transport: transport, Timeout: time.Minute}
}

// proxyFor keeps traffic within the cluster away from any proxy. One that was
// injected into shardgen's own pod would otherwise hang it just as it hangs a shard.
func proxyFor(request *http.Request) (*url.URL, error) {
	host := strings.TrimSuffix(request.URL.Hostname(), ".")
	if api := os.Getenv("KUBERNETES_SERVICE_HOST"); api != "" &&
		(host == api || !strings.Contains(host, ".") || strings.Contains(host+".", ".svc.")) {
		return nil, nil
	}
	return http.ProxyFromEnvironment(request)
}
