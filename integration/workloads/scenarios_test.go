package workloads

import (
	"sync"
	"testing"

	"rotator/integration/lab/labtest"
)

// atOnce is above the number of cores, since scenarios mostly wait.
const atOnce = 5

func TestOnARealAPIServer(t *testing.T) {
	c := startCluster(t, labtest.Options{Nodes: 2})
	// One controller with the chart's ClusterRole serves these. The others install their own.
	shared := map[string]func(*space){
		"one-key-of-forty":   oneKeyOfForty,
		"every-use":          everyUse,
		"quick-edits":        quickEdits,
		"missing-key":        missingKey,
		"deleted-and-back":   deletedAndBack,
		"helm-releases":      helmReleasesAreNotSeen,
		"other-kinds":        otherKinds,
		"evict":              evictWithinBudget,
		"notify":             notifyInPlace,
		"bad-annotation":     badAnnotation,
		"undo":               undoHolds,
		"reverted-stamp":     revertedStamp,
		"snapshot-bad-value": snapshotOfABadValue,
		"snapshot-none":      snapshotUntilNextRollout,
		"snapshot-collected": snapshotsCollected,
		"snapshot-fight":     snapshotWithoutWebhook,
		"mistyped-names":     mistypedNames,
		"one-release":        oneReleaseOneRollout,
		"release-undone":     releaseUndone,
		"image-first":        imageBeforeItsConfig,
		"consumers-shared":   consumersBesideAController,
	}
	alone := map[string]func(*space){
		"kill-and-failover": killAndFailover,
		"cap":               capOnRollouts,
		"from-reloader":     takeOverFromReloader,
		"whole-object":      wholeObjectAndFewestRights,
		"scope":             scopes,
		"webhook":           webhookPins,
		"webhook-service":   webhookBehindItsService,
		"refused-record":    refusedFirstRecord,
		"refused-delivery":  refusedDeliveries,
		"refused-jobs":      refusedJobs,
		"refused-deletion":  refusedJobDeletion,
		"consumers-keyless": consumersBesideAControllerWithoutSecrets,
		"peer-scope":        scopesWithReloader,
		"peer-webhook-url":  postsWithReloader,
		"peer-alerts":       alertsWithReloader,
		"peer-from-wave":    fromWaveWithWave,
		"canary":            canaryHoldsABadValue,
		"canary-scaled":     canaryScaledDown,
		"from-wave":         fromWave,
		"webhook-url":       postsInsteadOfRestarting,
		"alerts":            alertsAndAQuietLog,
		"deploymentconfigs": deploymentConfigs,
		"argo":              argoRollouts,
		"argo-real":         realArgoRollouts,
		"peer-argo":         argoRolloutsWithReloader,
		"pipeline":          pipelineWithoutController,
		"sync":              syncThroughTheAPI,
	}
	for _, setup := range setups {
		alone["table-"+setup.name], alone["peer-"+setup.name] = setup.withRotator, setup.withPeer
	}
	c.newSpace(t, "rotator", nil).install("scope.namespaceSelector=controller=shared").start()

	var running sync.WaitGroup
	turns := make(chan struct{}, atOnce)
	for controller, scenarios := range map[string]map[string]func(*space){"shared": shared, "own": alone} {
		for name, scenario := range scenarios {
			running.Go(func() {
				turns <- struct{}{}
				defer func() { <-turns }()
				t.Run(name, func(t *testing.T) { scenario(c.newSpace(t, name, pairs{"controller": controller})) })
			})
		}
	}
	running.Wait()
}
