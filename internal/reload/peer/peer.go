// Package peer names the annotations of Reloader and Wave.
package peer

import (
	"cmp"
	"strings"

	"rotator/internal/consumers"
)

const (
	reloaderDomain = "reloader.stakater.com"
	waveDomain     = "wave.pusher.com"
)

// Reloader's annotations. Match and Ignore go on an object, and the rest on a workload.
const (
	Auto            = reloaderDomain + "/auto"
	Search          = reloaderDomain + "/search"
	Match           = reloaderDomain + "/match"
	Ignore          = reloaderDomain + "/ignore"
	RolloutStrategy = reloaderDomain + "/rollout-strategy"
	LastReloaded    = reloaderDomain + "/last-reloaded-from"
	PausePeriod     = "deployment." + reloaderDomain + "/pause-period"
	PausedAt        = "deployment." + reloaderDomain + "/paused-at"
)

// AutoOf is Auto for one kind of object.
func AutoOf(kind consumers.Kind) string { return string(kind) + "." + Auto }

// ReloadOf lists objects to follow.
func ReloadOf(kind consumers.Kind) string { return string(kind) + "." + reloaderDomain + "/reload" }

// ExcludeOf lists objects never to follow.
func ExcludeOf(kind consumers.Kind) string {
	return kind.Plural() + ".exclude." + reloaderDomain + "/reload"
}

// Wave's annotations.
const (
	WaveUpdate     = waveDomain + "/update-on-config-change"
	WaveHash       = waveDomain + "/config-hash"
	WaveScheduling = waveDomain + "/scheduling-disabled"
)

// WaveScheduler is the scheduler that Wave names to keep pods from starting.
const WaveScheduler = waveDomain + "/invalid"

// WaveExtraOf lists objects to follow besides those in use.
func WaveExtraOf(kind consumers.Kind) string { return waveDomain + "/extra-" + kind.Plural() }

// Owns reports whether the annotation is in the domain of either program.
func Owns(annotation string) bool {
	domain, _, _ := strings.Cut("."+annotation, "/")
	return strings.HasSuffix(domain, "."+reloaderDomain) || strings.HasSuffix(domain, "."+waveDomain)
}

// Renames maps the usual name of an annotation to the one that an install reads instead.
type Renames map[string]string

// Of returns the name that is read.
func (r Renames) Of(usual string) string { return cmp.Or(r[usual], usual) }
