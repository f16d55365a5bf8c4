package kops

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// The lines by which kOps divides the report of a dry run.
const (
	noChanges       = "No changes need to be applied"
	endOfReport     = "Must specify --yes to apply changes"
	modifications   = "Will modify resources:"
	prunedDeletions = "Items will be deleted only when the --prune flag is specified:"
)

// etcdClusterSpec is a file that etcd-manager writes back with spacing of its own.
const etcdClusterSpec = "ManagedFile/etcd-cluster-spec-"

var resourceLine = regexp.MustCompile(`^  ([A-Z]\w+)(?:/| +)(\S+)`)

// reported is a resource in the report of a dry run.
type reported struct {
	section, name string
	details       string // can hold the store's own access keys, so it is never shown
}

// parsePending names what an update without --prune would really change.
func parsePending(output string) ([]string, error) {
	if strings.Contains(output, "\n"+noChanges) || strings.HasPrefix(output, noChanges) {
		return nil, nil
	}
	resources := reportedIn(output)
	var names []string
	for _, resource := range resources {
		respaced := resource.section == modifications && strings.HasPrefix(resource.name, etcdClusterSpec) && changesOnlySpacing(resource.details)
		if resource.section != prunedDeletions && !respaced {
			names = append(names, resource.name)
		}
	}
	// Only a whole report shows that nothing else would change.
	understood := len(resources) > 0 && strings.Contains(output, endOfReport)
	if len(names) == 0 && !understood {
		return nil, errors.New("`kops update cluster` printed neither changes nor that there are none")
	}
	return slices.Compact(names), nil
}

func reportedIn(output string) (resources []reported) {
	var section string
	var offset, detailsAt int // detailsAt is 0 outside a resource
	for line := range strings.Lines(output) {
		offset += len(line)
		switch {
		case strings.TrimSpace(line) == "":
		case !strings.HasPrefix(line, " "):
			section, detailsAt = strings.TrimSpace(line), 0
		case resourceLine.MatchString(line):
			match := resourceLine.FindStringSubmatch(line)
			resources, detailsAt = append(resources, reported{section: section, name: match[1] + "/" + match[2]}), offset
		case detailsAt > 0:
			resources[len(resources)-1].details = output[detailsAt:offset]
		}
	}
	return resources
}

// changesOnlySpacing rebuilds both sides of a file's diff, and compares them without their spaces.
func changesOnlySpacing(details string) bool {
	field, diff, _ := strings.Cut(details, "\n")
	if strings.TrimSpace(field) != "Contents" {
		return false
	}
	var before, after strings.Builder
	for line := range strings.Lines(diff) {
		name, change, _ := strings.Cut(strings.TrimPrefix(line, "  \t"), "\t")
		if strings.TrimSpace(name) != "" { // another field
			return false
		}
		text := strings.Join(strings.Fields(change[min(len(change), len("+ ")):]), "")
		if !strings.HasPrefix(change, "+") {
			before.WriteString(text)
		}
		if !strings.HasPrefix(change, "-") {
			after.WriteString(text)
		}
	}
	return before.Len() > 0 && before.String() == after.String()
}
