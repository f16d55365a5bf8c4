package controller

import (
	"cmp"
	"context"
	"log/slog"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/peer"
	"rotator/internal/reload/post"
	"rotator/internal/reload/snapshot"
)

// changed acts on a change of a Secret or a ConfigMap.
func (l *leader) changed(ctx context.Context, c change) {
	object := cmp.Or(c.after, c.before)
	ref := consumers.Ref{Kind: c.kind, Name: object.Name}
	if c.hasNewStrays() && l.namespaceInScope(ctx, object.Namespace) {
		l.warnOfStrays(ctx, ref, object)
	}
	if c.initial {
		return
	}
	changesTotal.WithLabelValues(string(c.kind)).Inc()
	if l.options.Webhook == nil {
		l.wakeUsers(ctx, object.Namespace, ref)
	} else if c.isNews(l.options.Defaults) && !object.Unselected && !object.Copy && ref != digest.KeySecret && l.namespaceInScope(ctx, object.Namespace) {
		l.options.Webhook.Add(post.Change(string(c.kind), object.Namespace, object.Name))
	}
}

func (l *leader) wakeUsers(ctx context.Context, namespace string, object consumers.Ref) {
	source, _ := snapshot.SourceOf(object)
	anyOfItsKind := consumers.Ref{Kind: object.Kind} // where workloads with a pattern are indexed
	fromElsewhere := consumers.Ref{Kind: object.Kind, Name: object.Name, Namespace: namespace}
	for ref, users := range map[consumers.Ref]string{source: namespace, anyOfItsKind: namespace, fromElsewhere: ""} {
		if users != "" && !l.options.watches(users) {
			continue // only its objects are read
		}
		for _, id := range l.find(ctx, client.InNamespace(users), client.MatchingFields{byObject: ref.String()}) {
			l.queue.Add(id)
		}
	}
}

func (c change) hasNewStrays() bool {
	return c.after != nil && c.after.Stray != "" && (c.before == nil || c.before.Stray != c.after.Stray)
}

func (l *leader) warnOfStrays(ctx context.Context, ref consumers.Ref, object *digest.Object) {
	subject := digest.Empty(ref.Kind)
	subject.SetNamespace(object.Namespace)
	subject.SetName(object.Name)
	subject.SetUID(object.UID)
	subject.SetResourceVersion(object.ResourceVersion)
	renamed := l.options.Defaults.Renamed
	l.tellOf(ctx, subject, slog.String("object", object.Namespace+":"+ref.String()), warning("NoEffect",
		`%s: on a %s only %s and %s count, and only as "true"`, object.Stray, ref.Kind, renamed.Of(peer.Match), renamed.Of(peer.Ignore)))
}
