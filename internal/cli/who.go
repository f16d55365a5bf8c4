package cli

import (
	"cmp"
	"os"
	"os/user"
	"strconv"
	"strings"
)

// ciJobs describes a job from the variables of its CI system. The first whose marker is set counts.
var ciJobs = []struct{ marker, description string }{
	{"GITHUB_RUN_ID", "GitHub Actions job ${GITHUB_JOB} of ${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}/actions/runs/${GITHUB_RUN_ID}, started by ${GITHUB_ACTOR}"},
	{"CI_JOB_URL", "GitLab job ${CI_JOB_URL}, started by ${GITLAB_USER_LOGIN}"},
	{"BUILDKITE_BUILD_URL", "Buildkite job ${BUILDKITE_BUILD_URL}"},
	{"CIRCLE_BUILD_URL", "CircleCI job ${CIRCLE_BUILD_URL}"},
	{"BUILD_URL", "job ${BUILD_URL}"},
}

// who names this run in the lease and the audit record. Nothing vouches for it.
func who() string {
	name := userName()
	if host, err := os.Hostname(); err == nil {
		name += "@" + host
	}
	for _, job := range ciJobs {
		if os.Getenv(job.marker) != "" {
			return name + " (" + strings.TrimSuffix(os.ExpandEnv(job.description), ", started by ") + ")"
		}
	}
	return name
}

func userName() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return cmp.Or(os.Getenv("USER"), "uid-"+strconv.Itoa(os.Getuid()))
}
