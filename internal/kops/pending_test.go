package kops

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/kops/pkg/diff"
)

// modifiedFile lays out kOps' own diff of a file as its report does.
func modifiedFile(name, stored, wanted string) string {
	report := fmt.Sprintf("  ManagedFile/%s\n  \t%-20s\n", name, "Contents")
	for line := range strings.SplitSeq(diff.FormatDiff(stored, wanted), "\n") {
		report += fmt.Sprintf("  \t%-20s\t%s\n", "", line)
	}
	return report
}

func TestPendingIsWhatAnUpdateWouldReallyChange(t *testing.T) {
	const (
		modify   = "Will modify resources:\n"
		template = "  LaunchTemplate/nodes\n  \tUserData\n  \t    \t+ KEY=hidden\n\n"
		pruned   = "Items will be deleted only when the --prune flag is specified:\n  SecurityGroupRule    sg-1\n\n"
		deleted  = "Items will be deleted during update:\n  Subnet               subnet-1\n\n"
		end      = "Must specify --yes to apply changes\n"
		wanted   = "{\n  \"memberCount\": 3,\n  \"etcdVersion\": \"3.6.6\"\n}"
	)
	spec := func(stored string) string { return modify + modifiedFile("etcd-cluster-spec-main", stored, wanted) }
	respaced, specChanges := strings.ReplaceAll(wanted, ": ", ":  "), []string{"ManagedFile/etcd-cluster-spec-main"}
	for name, test := range map[string]struct {
		output string
		want   []string
	}{
		"nothing":                   {"No changes need to be applied\n", nil},
		"a change and deletions":    {modify + template + pruned + deleted + end, []string{"LaunchTemplate/nodes", "Subnet/subnet-1"}},
		"only what --prune deletes": {pruned + end, nil},
		"wider spaces":              {spec(respaced) + "\n" + end, nil},
		"one line":                  {spec(`{"memberCount":3,"etcdVersion":"3.6.6"}`) + "\n" + pruned + end, nil},
		"tabs and CRLF":             {spec(strings.NewReplacer("  ", "\t", "\n", "\r\n").Replace(wanted)+"\n") + end, nil},
		"spacing beside a change":   {spec(respaced) + "\n" + template + end, []string{"LaunchTemplate/nodes"}},
		"spacing and a version":     {spec(strings.Replace(respaced, "3.6.6", "3.5.6", 1)) + end, specChanges},
		"a member":                  {spec(strings.Replace(wanted, "3,", "1,", 1)) + end, specChanges},
		"an empty file":             {spec("") + end, specChanges},
		"spacing and its ACL":       {spec(respaced) + "  \tPublicACL           \t true -> false\n" + end, specChanges},
		"a file that is missing":    {"Will create resources:\n  ManagedFile/etcd-cluster-spec-main\n  \tBase\ts3://b\n\n" + end, specChanges},
		"spacing in YAML":           {modify + modifiedFile("nodeupconfig", "a:\n  b: 1\n", "a:\nb: 1\n") + end, []string{"ManagedFile/nodeupconfig"}},
		"the words in a diff":       {modify + modifiedFile("motd", "", "No changes need to be applied\n") + end, []string{"ManagedFile/motd"}},
	} {
		if got, err := parsePending(test.output); err != nil || !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	for _, output := range []string{"something new\n", end, pruned} {
		if _, err := parsePending(output); err == nil {
			t.Errorf("%q was taken for no changes", output)
		}
	}
}
