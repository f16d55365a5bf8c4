package workloads

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"rotator/internal/cli/flagcheck"
	"rotator/internal/fault"
)

func TestWrongControllerFlagsAreExplained(t *testing.T) {
	for line, want := range map[string]string{
		"--workload-types jobs,pods":                          `unknown workload type "pods"`,
		"--resources-to-ignore secrets,configMaps":            "not both",
		"--cross-namespace-sources certs":                     "needs --wave",
		"--wave --cross-namespace-sources * --namespace shop": "name each namespace",
		"--auto-annotation a/b/c":                             "name of an annotation",
		"--webhook-url hooks.example/t0ken":                   "https://",
		"--log-level loud":                                    "unknown log level",
	} {
		_, err := execute(t, &recordedCredentials{}, "controller "+line)
		if fault.KindOf(err) != fault.Usage || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "t0ken") {
			t.Errorf("%s: got %v, want a usage error about %q", line, err, want)
		}
	}
}

func TestSelectorsMayBeSpelledAsForReloader(t *testing.T) {
	for typed, want := range map[string]string{"team:shop": "team=shop", "a:*,b=*": "a,b", "a in (x, y),b!=z": "a in (x,y),b!=z"} {
		var got labels.Selector
		if err := (reloaderSelector{selector(&got)}).Set(typed); err != nil || got.String() != want {
			t.Errorf("%s gives %v, %v", typed, got, err)
		}
	}
}

func TestTheControllerTakesTheLaterSelector(t *testing.T) {
	for _, name := range []string{"selector", "namespace-selector", "resource-label-selector"} {
		command := flagcheck.LetLaterOverride(NewController())
		flagcheck.Guard(command)
		err := command.ParseFlags([]string{"--" + name + "=team=a", "--" + name + "=team=b"})
		got, warned := command.Flag(name).Value.String(), flagcheck.Overridden(command)
		if err != nil || got != "team=b" || !slices.Equal(warned, []string{name}) {
			t.Errorf("--%s gives %q and %v, with a warning of %v", name, got, err, warned)
		}
	}
}

func TestConsumersTakesEverySelector(t *testing.T) {
	command := NewConsumers(&recordedCredentials{})
	flagcheck.Guard(command)
	err := command.ParseFlags([]string{"-l", "team=a", "-l", "tier=web"})
	if got := command.Flag("selector").Value.String(); err != nil || got != "team=a,tier=web" {
		t.Errorf("got %q and %v", got, err)
	}
}
