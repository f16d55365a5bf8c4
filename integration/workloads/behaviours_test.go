package workloads

// The tables of what Reloader and Wave do. In each row, $ stands for the row's name:
// its workload, its Secret and its ConfigMap are all called that.

const (
	rAuto   = "reloader.stakater.com/auto"
	rSearch = "reloader.stakater.com/search"
	rMatch  = "reloader.stakater.com/match"
	rIgnore = "reloader.stakater.com/ignore"
	rSecret = "secret.reloader.stakater.com/reload"
	rConfig = "configmap.reloader.stakater.com/reload"
	wUpdate = "wave.pusher.com/update-on-config-change"
	wSecret = "wave.pusher.com/extra-secrets"
	wConfig = "wave.pusher.com/extra-configmaps"
)

var (
	waves = pairs{wUpdate: "true"}

	byBoth      = use{container: "envFrom: [{secretRef: {name: $}}, {configMapRef: {name: $}}]"}
	byKey       = use{container: envKey("$", "a")}
	byOtherKey  = use{container: envKey("$", "b")}
	byConfigKey = use{container: "env: [{name: V, valueFrom: {configMapKeyRef: {name: $, key: a}}}]"}
	byOptional  = use{container: "envFrom: [{secretRef: {name: $, optional: true}}]"}
	byVolume    = use{mountDB, "volumes: [{name: db, secret: {secretName: $}}]"}
	byProjected = use{mountDB, "volumes: [{name: db, projected: {sources: [{configMap: {name: $}}]}}]"}
	byInit      = use{pod: "initContainers: [{name: init, image: x, " + envKey("$", "a") + "}]"}
	byUnmounted = use{pod: byVolume.pod}
	byClass     = use{mountDB, "volumes: [{name: db, csi: {driver: secrets-store.csi.k8s.io, volumeAttributes: {secretProviderClass: $}}}]"}
	byInitClass = use{pod: "initContainers: [{name: init, image: x, " + mountDB + "}], " + byClass.pod}
)

var setups = []setup{
	{name: "plain", values: []string{"scope.workloadTypes={cronjobs,jobs}"}, rows: []behaviour{
		{name: "no-annotation", use: byBoth, change: editSecret},
		{name: "auto-secret", own: reloaderAuto, use: byBoth, change: editSecret, acts: true},
		{name: "auto-configmap", own: reloaderAuto, use: byBoth, change: editConfigMap, acts: true},
		{name: "auto-key", own: reloaderAuto, use: byKey, change: editSecret, acts: true},
		{name: "auto-configmap-key", own: reloaderAuto, use: byConfigKey, change: editConfigMap, acts: true},
		{name: "auto-other-key", own: reloaderAuto, use: byOtherKey, change: editSecret, peerDiffers: true},
		{name: "auto-volume", own: reloaderAuto, use: byVolume, change: editSecret, acts: true},
		{name: "auto-projected", own: reloaderAuto, use: byProjected, change: editConfigMap, acts: true},
		{name: "auto-init", own: reloaderAuto, use: byInit, change: editSecret, acts: true},
		{name: "auto-unmounted", own: reloaderAuto, use: byUnmounted, change: editSecret},
		{name: "auto-unused", own: reloaderAuto, change: editSecret},
		{name: "auto-label-only", own: reloaderAuto, use: byBoth, change: labelSecret},
		{name: "auto-false", own: pairs{rAuto: "false"}, use: byBoth, change: editSecret},
		{name: "auto-on-template", onTemplate: reloaderAuto, use: byBoth, change: editSecret, acts: true},
		{name: "own-beats-template", own: pairs{rAuto: "false"}, onTemplate: reloaderAuto, use: byBoth, change: editSecret},
		{name: "auto-of-its-kind", own: pairs{"secret." + rAuto: "true"}, use: byBoth, change: editSecret, acts: true},
		{name: "auto-of-another-kind", own: pairs{"secret." + rAuto: "true"}, use: byBoth, change: editConfigMap},
		{name: "listed", own: pairs{rSecret: "other, $"}, change: editSecret, acts: true},
		{name: "listed-beside-auto", own: pairs{rAuto: "true", rConfig: "$"}, change: editConfigMap, acts: true},
		{name: "listed-by-pattern", own: pairs{rConfig: "listed-by-p.*"}, change: editConfigMap, acts: true},
		{name: "listed-by-a-prefix", own: pairs{rConfig: "listed-by-a"}, change: editConfigMap},
		{name: "listed-and-created", own: pairs{rSecret: "$"}, absent: true, change: createSecret},
		{name: "listed-and-deleted", own: pairs{rSecret: "$"}, change: deleteSecret},
		{name: "search", own: pairs{rSearch: "true"}, marks: pairs{rMatch: "true"}, use: byBoth, change: editSecret, acts: true},
		{name: "search-no-match", own: pairs{rSearch: "true"}, use: byBoth, change: editSecret},
		{name: "match-no-search", marks: pairs{rMatch: "true"}, use: byBoth, change: editSecret},
		{name: "ignored", own: reloaderAuto, marks: pairs{rIgnore: "true"}, use: byBoth, change: editConfigMap},
		{name: "excluded", own: pairs{rAuto: "true", "secrets.exclude.reloader.stakater.com/reload": "$"}, use: byBoth, change: editSecret},
		{name: "other-kind-excluded", own: pairs{rAuto: "true", "secrets.exclude.reloader.stakater.com/reload": "$"}, use: byBoth, change: editConfigMap, acts: true},
		{name: "pause-period", own: pairs{rAuto: "true", "deployment.reloader.stakater.com/pause-period": "1s"}, use: byBoth, change: editSecret, acts: true},
		{name: "statefulset", kind: "StatefulSet", own: reloaderAuto, use: byBoth, change: editSecret, acts: true},
		{name: "daemonset", kind: "DaemonSet", own: reloaderAuto, use: use{byBoth.container, "nodeSelector: {none: none}"}, change: editSecret, acts: true},
		{name: "cronjob", kind: "CronJob", own: reloaderAuto, use: byBoth, change: editSecret, acts: true},
		{name: "cronjob-listed", kind: "CronJob", own: pairs{rConfig: "$"}, change: editConfigMap, acts: true},
		{name: "cronjob-plain", kind: "CronJob", use: byBoth, change: editSecret},
		{name: "job", kind: "Job", own: reloaderAuto, use: byKey, change: editSecret, acts: true},
		{name: "job-plain", kind: "Job", use: byKey, change: editSecret},
		{name: "waves-unasked", own: waves, use: byBoth, change: editSecret, warns: "without --wave"},
		{name: "misspelled", own: pairs{rAuto + "s": "true"}, use: byBoth, change: editSecret, warns: "spelling"},
	}},
	{name: "all", values: []string{"all=true", "wholeObject=true", "scope.ignoreWorkloadTypes={jobs}"}, peerFlags: []string{"--auto-reload-all", "--ignored-workload-types=jobs,cronjobs"}, rows: []behaviour{
		{name: "no-annotation", use: byBoth, change: editSecret, acts: true},
		{name: "other-key", use: byOtherKey, change: editSecret, acts: true},
		{name: "opted-out", own: pairs{rAuto: "false"}, use: byBoth, change: editSecret},
		{name: "lists-another", own: pairs{rSecret: "other"}, use: byBoth, change: editSecret, acts: true},
		{name: "searches", own: pairs{rSearch: "true"}, use: byBoth, change: editSecret, acts: true},
		{name: "this-kind-off", own: pairs{"secret." + rAuto: "false"}, use: byBoth, change: editSecret},
		{name: "other-kind-off", own: pairs{"secret." + rAuto: "false"}, use: byBoth, change: editConfigMap, acts: true},
		{name: "job", kind: "Job", own: reloaderAuto, use: byBoth, change: editSecret},
		{name: "cronjob", kind: "CronJob", own: reloaderAuto, use: byBoth, change: editSecret, warns: "without --workload-types=cronjobs"},
	}},
	{name: "create-delete", values: []string{"reloadOnCreate=true", "reloadOnDelete=true"},
		peerFlags: []string{"--reload-on-create=true", "--reload-on-delete=true", "--reload-strategy=annotations"}, rows: []behaviour{
			{name: "created", own: pairs{rSecret: "$"}, absent: true, change: createSecret, acts: true},
			{name: "created-by-pattern", own: pairs{rSecret: "created-by-.*"}, absent: true, change: createSecret, acts: true},
			{name: "optional-created", own: reloaderAuto, use: byOptional, absent: true, change: createSecret, acts: true},
			{name: "required-created", own: reloaderAuto, use: byKey, absent: true, change: createSecret, acts: true},
			{name: "deleted", own: pairs{rSecret: "$"}, change: deleteSecret, acts: true},
			{name: "required-deleted", own: reloaderAuto, use: byKey, change: deleteSecret, peerDiffers: true},
			{name: "unlisted-created", own: reloaderAuto, absent: true, change: createSecret},
		}},
	{name: "labels", values: []string{"scope.objectSelector=reload:yes"}, peerFlags: []string{"--resource-label-selector=reload:yes"}, rows: []behaviour{
		{name: "labelled", own: reloaderAuto, use: byBoth, change: editConfigMap, acts: true},
		{name: "unlabelled", own: reloaderAuto, unlabelled: true, use: byBoth, change: editConfigMap},
		{name: "unlabelled-listed", own: pairs{rSecret: "$"}, unlabelled: true, change: editSecret},
	}},
	{name: "no-secrets", values: []string{"scope.ignoreKind=secrets"}, peerFlags: []string{"--resources-to-ignore=secrets"}, rows: []behaviour{
		{name: "secret", own: reloaderAuto, use: byBoth, change: editSecret},
		{name: "configmap", own: reloaderAuto, use: byBoth, change: editConfigMap, acts: true},
		{name: "listed", own: pairs{rSecret: "$"}, change: editSecret, warns: "--resources-to-ignore=secrets"},
	}},
	{name: "no-configmaps", values: []string{"scope.ignoreKind=configmaps"}, peerFlags: []string{"--resources-to-ignore=configMaps"}, rows: []behaviour{
		{name: "secret", own: reloaderAuto, use: byBoth, change: editSecret, acts: true},
		{name: "configmap", own: reloaderAuto, use: byBoth, change: editConfigMap},
	}},
	{name: "renamed", values: []string{"annotationNames.secret=x.io/secret", "annotationNames.search=x.io/search", "annotationNames.match=x.io/match", "annotationNames.ignore=x.io/ignore"},
		peerFlags: []string{"--secret-annotation=x.io/secret", "--auto-search-annotation=x.io/search", "--search-match-annotation=x.io/match", "--ignore-annotation=x.io/ignore"}, rows: []behaviour{
			{name: "new-name", own: pairs{"x.io/secret": "$"}, change: editSecret, acts: true},
			{name: "old-name", own: pairs{rSecret: "$"}, change: editSecret, warns: "reads x.io/secret"},
			{name: "search", own: pairs{"x.io/search": "true"}, marks: pairs{"x.io/match": "true"}, use: byBoth, change: editSecret, acts: true},
			{name: "old-match", own: pairs{"x.io/search": "true"}, marks: pairs{rMatch: "true"}, use: byBoth, change: editSecret, warns: "only x.io/match"},
			{name: "ignored", own: reloaderAuto, marks: pairs{"x.io/ignore": "true"}, use: byBoth, change: editSecret},
		}},
	{name: "csi", values: []string{"csi=true"}, peerFlags: []string{"--enable-csi-integration"}, classes: true, rows: []behaviour{
		{name: "auto", own: reloaderAuto, use: byClass, change: rotateClass, acts: true},
		{name: "init", own: reloaderAuto, use: byInitClass, change: rotateClass, acts: true},
		{name: "auto-of-its-kind", own: pairs{"secretproviderclass." + rAuto: "true"}, use: byClass, change: rotateClass, acts: true},
		{name: "auto-of-another-kind", own: pairs{"secret." + rAuto: "true"}, use: byClass, change: rotateClass},
		{name: "listed", own: pairs{"secretproviderclass.reloader.stakater.com/reload": "$"}, change: rotateClass, acts: true},
		{name: "excluded", own: pairs{rAuto: "true", "secretproviderclasses.exclude.reloader.stakater.com/reload": "$"}, use: byClass, change: rotateClass},
		{name: "search", own: pairs{rSearch: "true"}, marks: pairs{rMatch: "true"}, use: byClass, change: rotateClass, acts: true},
		{name: "ignored", own: reloaderAuto, marks: pairs{rIgnore: "true"}, use: byClass, change: rotateClass},
		{name: "another-pod", own: reloaderAuto, use: byClass, change: mountClassAgain},
	}},
	{name: "wave", wave: true, values: []string{"wave=true"}, rows: []behaviour{
		{name: "secret", own: waves, use: byBoth, change: editSecret, acts: true},
		{name: "configmap", own: waves, use: byProjected, change: editConfigMap, acts: true},
		{name: "key", own: waves, use: byKey, change: editSecret, acts: true},
		{name: "other-key", own: waves, use: byOtherKey, change: editSecret},
		{name: "volume", own: waves, use: byVolume, change: editSecret, acts: true},
		{name: "unmounted", own: waves, use: byUnmounted, change: editSecret, peerDiffers: true},
		{name: "init", own: waves, use: byInit, change: editSecret, acts: true, peerDiffers: true},
		{name: "label-only", own: waves, use: byBoth, change: labelSecret},
		{name: "switched-off", own: pairs{wUpdate: "false"}, use: byBoth, change: editSecret},
		{name: "optional-created", own: waves, use: byOptional, absent: true, change: createSecret, acts: true},
		{name: "required-deleted", own: waves, use: byKey, change: deleteSecret},
		{name: "extra-secret", own: pairs{wUpdate: "true", wSecret: "other,$"}, change: editSecret, acts: true},
		{name: "extra-configmap", own: pairs{wUpdate: "true", wConfig: "$"}, change: editConfigMap, acts: true},
		{name: "extra-created", own: pairs{wUpdate: "true", wSecret: "$"}, absent: true, change: createSecret, acts: true},
		{name: "extra-alone", own: pairs{wSecret: "$"}, change: editSecret, warns: "it needs"},
		{name: "statefulset", kind: "StatefulSet", own: waves, use: byBoth, change: editSecret, acts: true},
		{name: "daemonset", kind: "DaemonSet", own: waves, use: use{byBoth.container, "nodeSelector: {none: none}"}, change: editSecret, acts: true},
	}},
}
