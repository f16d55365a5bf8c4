// Package controller delivers changed Secrets and ConfigMaps as they change.
package controller

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	builtin "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"rotator/internal/reload/custom"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/post"
	"rotator/internal/reload/snapshot"
	"rotator/internal/reload/workload"
)

// Off, as an address, turns that server off.
const Off = "0"

// Options are the flags of `rotator controller`.
type Options struct {
	Scope
	Defaults       policy.Defaults
	Canary         bool
	Webhook        *post.Outbox // if set, it is told of changes and no workload is touched
	Alerts         *post.Alerts // nil for none
	MaxRollouts    int          // 0 for no cap
	RolloutTimeout time.Duration
	CollectEvery   time.Duration

	LeaderElect    bool
	LeaseNamespace string
	LeaseName      string
	LeaseDuration  time.Duration

	MetricsAddress string
	HealthAddress  string
	WebhookAddress string
	WebhookCertDir string
}

// Run works until ctx ends or the lease is lost.
func Run(ctx context.Context, config *rest.Config, options Options, log logr.Logger) error {
	hooks, err := webhookServer(options)
	if err != nil {
		return err
	}
	scheme := custom.Scheme(builtin.AddToScheme)
	mgr, err := manager.New(config, manager.Options{
		Scheme:                        scheme,
		Logger:                        log,
		Cache:                         options.cacheOptions(),
		Metrics:                       metricsserver.Options{BindAddress: options.MetricsAddress},
		HealthProbeBindAddress:        options.HealthAddress,
		WebhookServer:                 hooks,
		LeaderElection:                options.LeaderElect,
		LeaderElectionNamespace:       options.LeaseNamespace,
		LeaderElectionID:              options.LeaseName,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 &options.LeaseDuration,
		RenewDeadline:                 new(options.LeaseDuration * 2 / 3),
		RetryPeriod:                   new(options.LeaseDuration / 8),
	})
	if err != nil {
		return fmt.Errorf("cannot start the controller: %w", err)
	}
	api, err := client.NewWithWatch(config, client.Options{Scheme: scheme, HTTPClient: mgr.GetHTTPClient(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	evictor, err := workload.NewEvictor(config, api)
	if err != nil {
		return err
	}
	sources, err := newSources(config, mgr.GetHTTPClient(), options)
	if err != nil {
		return err
	}
	r := newReconciler(options, api, evictor, mgr.GetCache(), sources, mgr.GetEventRecorder("rotator"))
	err = errors.Join(
		mgr.Add(sources),
		r.watch(ctx, mgr),
		mgr.AddHealthzCheck("alive", healthz.Ping),
		mgr.AddReadyzCheck("digests", func(*http.Request) error { return sources.ready() }),
	)
	if options.Webhook != nil {
		err = errors.Join(err, mgr.Add(options.Webhook))
	}
	if options.Alerts != nil {
		err = errors.Join(err, mgr.Add(options.Alerts))
	}
	if !options.Defaults.NoSnapshots {
		err = errors.Join(err, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return r.collect(ctx, log) })))
	}
	if hooks != nil {
		handler := snapshot.Webhook{API: api, Defaults: options.Defaults, InScope: r.inScope}
		mgr.GetWebhookServer().Register("/pin", &webhook.Admission{Handler: handler})
		err = errors.Join(err, mgr.AddReadyzCheck("webhook", hooks.StartedChecker()))
	}
	if err != nil {
		return fmt.Errorf("cannot start the controller: %w", err)
	}
	return mgr.Start(ctx)
}

func webhookServer(options Options) (webhook.Server, error) {
	if options.WebhookAddress == Off {
		return nil, nil
	}
	host, portText, err := net.SplitHostPort(options.WebhookAddress)
	port, portErr := strconv.Atoi(portText)
	if err != nil || portErr != nil {
		return nil, fmt.Errorf("the webhook's address %q is not [HOST]:PORT", options.WebhookAddress)
	}
	return webhook.NewServer(webhook.Options{Host: host, Port: port, CertDir: options.WebhookCertDir}), nil
}
