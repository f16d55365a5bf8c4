package workloads

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"rotator/internal/fault"
	"rotator/internal/report"
)

type recordedCredentials struct{ asked Query }

func (r *recordedCredentials) AddFlags(command *cobra.Command) {
	command.Flags().String("name", "", "")
}

func (r *recordedCredentials) Consumers(command *cobra.Command, query Query) (report.Consumers, error) {
	r.asked = query
	return report.NewConsumers(command.Flag("name").Value.String(), query.Credential), nil
}

func execute(t *testing.T, credentials Credentials, line string) (string, error) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	root := &cobra.Command{Use: "rotator", SilenceUsage: true}
	root.AddCommand(NewConsumers(credentials), NewController(), NewSync())
	var stdout strings.Builder
	root.SetOut(&stdout)
	root.SetErr(io.Discard)
	root.SetArgs(strings.Fields(line))
	err := root.ExecuteContext(t.Context())
	return stdout.String(), err
}

func TestWrongUsageIsExplained(t *testing.T) {
	for line, want := range map[string]string{
		"consumers":                                  "name one",
		"consumers pod/x":                            "is not secret/NAME",
		"consumers secret/db --yes":                  "without --restart",
		"consumers secret/db -o yaml":                "unknown format",
		"consumers secret/db --max-rollouts 0":       "more than 0",
		"consumers secret/db":                        "no Kubernetes cluster",
		"consumers db -n shop":                       "--namespace does not apply",
		"consumers service-account --as viewer":      "--as does not apply",
		"consumers service-account --max-rollouts 1": "--max-rollouts does not apply",
		"controller --debounce -1s":                  "negative",
		"controller --namespaces=":                   "is empty",
		"controller --webhook-address 127.0.0.1:1":   "--webhook-cert-dir",
		"sync":                   "either --follow or --from",
		"sync --from secret/db":  "go together",
		"sync --from db --dir d": "is not secret/NAME",
		"sync --from secret/db --dir d --mode 999":  "octal",
		"sync --follow d ./server":                  "after --",
		"sync --follow d --once":                    "--once only",
		"sync --follow d --restart":                 "need a command",
		"sync --follow d --signal HUP":              "--signal needs",
		"sync --follow d --process x":               "need --signal",
		"sync --follow d --process x --signal LOUD": "not the name of a signal",
		"sync --follow d --post-token-file f":       "need --post",
		"sync --follow d --post 80 --post-insecure": "need an https",
		"sync --follow d --post 80 --post-user me":  "go together",
		"sync --follow d --keys ,":                  "is empty",
		"sync --follow d --post host.invalid:80":    "is not PORT",
	} {
		_, err := execute(t, &recordedCredentials{}, line)
		if fault.KindOf(err) != fault.Usage || !strings.Contains(err.Error(), want) || fault.HintOf(err) == "" {
			t.Errorf("rotator %s: got %v, want a usage error with a hint, about %q", line, err, want)
		}
	}
}

func TestCredentialGoesToTheHook(t *testing.T) {
	credentials := &recordedCredentials{}
	stdout, err := execute(t, credentials, "consumers kubernetes-ca --name a.k8s.local --context c --restart -o json")
	if asked := credentials.asked; err != nil || asked.Credential != "kubernetes-ca" || asked.Context != "c" || !asked.Restart || asked.Yes {
		t.Errorf("asked %+v, with %v", asked, err)
	}
	if !strings.Contains(stdout, `"cluster": "a.k8s.local"`) {
		t.Errorf("printed %s", stdout)
	}
}
