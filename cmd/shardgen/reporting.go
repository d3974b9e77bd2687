package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// reporting says where a run is reported, beside stdout.
type reporting struct {
	terminationLog           string
	metricsFile, pushgateway string
	eventsAddr, eventsFor    string
}

const sendTimeout = 5 * time.Second

func (o *reporting) flags(flags *pflag.FlagSet) {
	o.metricsFlags(flags)
	flags.StringVar(&o.terminationLog, "termination-log", "", "write a summary to this file")
	flags.StringVar(&o.eventsAddr, "events-addr", "", "the URL of notification-controller (default: the one that the shards use)")
	flags.StringVar(&o.eventsFor, "events-for", "",
		"the Flux Kustomization to raise events on, as NAMESPACE/NAME (default: the one that applied --cronjob)")
}

func (o *reporting) metricsFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.metricsFile, "metrics-file", "", "write Prometheus metrics to this file")
	flags.StringVar(&o.pushgateway, "pushgateway", "", "push Prometheus metrics to this URL")
}

func (o reporting) validate() error {
	if namespace, name, _ := strings.Cut(o.eventsFor, "/"); o.eventsFor != "" && (namespace == "" || name == "") {
		return usagef("--events-for is %q; write NAMESPACE/NAME", o.eventsFor)
	}
	return nil
}

// tell reports a run everywhere that was asked for. None of that can fail it.
func (a *app) tell(ctx context.Context, o reporting, done report.Run, place *run.Result, in run.InCluster) {
	a.send(ctx, "the termination message", o.terminationLog != "", func(context.Context) error {
		return os.WriteFile(o.terminationLog, []byte(done.Summary()), 0o600)
	})
	name := place.Policy
	if done.Check != nil {
		name = done.Check.Policy
	}
	a.publish(ctx, o, report.Metrics{Run: done, Namespace: place.Namespace, Policy: name})
	a.send(ctx, "Kubernetes Events", a.cluster != nil, func(ctx context.Context) error {
		return a.cluster.RecordEvents(ctx, place.Namespace, done.Result, done.Check)
	})
	a.send(ctx, "the alarm", a.cluster != nil && in.CronJob != "", func(ctx context.Context) error {
		failure := ""
		if done.Failed() {
			failure = done.Summary()
		}
		return a.cluster.TellAlarm(ctx, in.Namespace, failure)
	})
	a.tellFlux(ctx, o, done, place.Namespace, in)
}

func (a *app) publish(ctx context.Context, o reporting, metrics report.Metrics) {
	metrics.Now = time.Now()
	a.send(ctx, "the metrics file", o.metricsFile != "", func(context.Context) error { return metrics.WriteFile(o.metricsFile) })
	a.send(ctx, "the Pushgateway's metrics", o.pushgateway != "", func(ctx context.Context) error {
		// Under a guessed name, no later run would replace them.
		if metrics.Policy == "" {
			return errors.New("the run did not get as far as the policy's name")
		}
		return metrics.Push(ctx, httpClient(), o.pushgateway)
	})
}

// send gives one report time of its own, even after a signal.
func (a *app) send(ctx context.Context, what string, enabled bool, deliver func(context.Context) error) {
	if !enabled {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	if err := deliver(ctx); err != nil {
		a.warn("%s could not be written: %v", what, err)
	}
}
