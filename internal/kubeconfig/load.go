// Package kubeconfig reads kubeconfigs, and keeps their credentials out of every error.
//
// client-go's errors quote what they could not use, which may be a token or a key.
// None of them is passed on unless it is known to hold only names.
package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"rotator/internal/fault"
)

// Load reads one file, or for "" those that kubectl would.
func Load(explicit string) (*api.Config, error) {
	rules := loadingRules(explicit)
	if isContent(cmp.Or(explicit, os.Getenv(clientcmd.RecommendedConfigPathEnvVar))) {
		return nil, errContent
	}
	config, err := rules.Load()
	if err == nil {
		return config, nil
	}
	// A file may be a pipe, so it is not read again to learn more.
	failures := []error{err}
	if several, ok := errors.AsType[utilerrors.Aggregate](err); ok {
		failures = several.Errors()
	}
	var broken []string
	for _, path := range rules.GetLoadingPrecedence() {
		for _, failure := range failures {
			message, isOfPath := strings.CutPrefix(failure.Error(), `error loading config file "`+path+`": `)
			switch {
			case !isOfPath && path != explicit:
			case len(path) > longestName && !exists(path):
				return nil, errContent
			default:
				broken = append(broken, path+": "+whyUnreadable(path, message))
			}
		}
	}
	return nil, fault.Usage.Errorf("cannot read the kubeconfig %s", strings.Join(broken, "; ")).
		WithHint("correct the file, or name another with --kubeconfig")
}

func loadingRules(explicit string) *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = explicit, nil
	return rules
}

// A missing file with a longer name than this is more likely a kubeconfig in base64.
const longestName = 255

var errContent = fault.Usage.Errorf("--kubeconfig or KUBECONFIG seems to hold a kubeconfig, and not the name of its file").
	WithHint("write it to a file, and give that file's name")

func isContent(typed string) bool {
	return strings.Contains(strings.TrimSpace(typed), "\n") || strings.HasPrefix(typed, "{")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

var (
	duplicateName = regexp.MustCompile(`^error converting \*\[\]Named(\w+) into \S+ duplicate name "([^"]*)"`)
	badYAML       = regexp.MustCompile(`yaml: line (\d+):`)
	wrongType     = regexp.MustCompile(`into Go struct field \w*\.([\w.-]+) of type`)
	entryNouns    = map[string]string{"AuthInfo": "user"}
)

func whyUnreadable(path, message string) string {
	for _, call := range []string{"stat", "open", "read"} {
		if cause, failed := strings.CutPrefix(message, call+" "+path+": "); failed {
			return cause
		}
	}
	if found := duplicateName.FindStringSubmatch(message); found != nil {
		return fmt.Sprintf("the %s %q is listed twice", cmp.Or(entryNouns[found[1]], strings.ToLower(found[1])), found[2])
	}
	if found := badYAML.FindStringSubmatch(message); found != nil {
		return "it is not valid YAML at line " + found[1]
	}
	switch field := wrongType.FindStringSubmatch(message); {
	case strings.Contains(message, "illegal base64"):
		return "a certificate-authority-data, client-certificate-data or client-key-data is not base64"
	case field != nil:
		return field[1] + " has a value of the wrong type"
	case strings.Contains(message, "yaml: "):
		return "it is not valid YAML"
	}
	return "it is not a kubeconfig (apiVersion v1, kind Config)"
}
