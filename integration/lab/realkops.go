package lab

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
)

// channel is where a real kops finds its channel, which it would otherwise fetch from the internet.
func (l *lab) channel() string {
	if l.Kops == "" {
		return ""
	}
	return l.info.Control + "/kops/channel"
}

// kopsEnv keeps a real kops from asking the internet about its own release.
func (l *lab) kopsEnv(version string) []string {
	return []string{"KOPS_FEATURE_FLAGS=-ImageDigest", "KOPS_BASE_URL=" + l.info.Control + "/kops/" + version}
}

// serveKopsRelease serves an empty channel, and a digest for any file. No instance downloads the files.
func serveKopsRelease(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/kops/channel":
		fmt.Fprintln(w, "spec: {}")
	case strings.HasSuffix(r.URL.Path, ".sha256"):
		fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(r.URL.Path)))
	default:
		http.NotFound(w, r)
	}
}
