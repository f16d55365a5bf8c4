package lab

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
)

// The proxy refuses every address outside the lab, so a real kops cannot reach the internet, or what moto made up.
const kopsWrapper = `#!/bin/sh
export KOPS_FEATURE_FLAGS=-ImageDigest KOPS_BASE_URL=%s/kops/%s HTTPS_PROXY=%s HTTP_PROXY=%[3]s NO_PROXY= no_proxy=
exec %s "$@"
`

// wrapKops puts the real kops on the lab's PATH, with the lab as the source of its release files.
func (l *lab) wrapKops() error {
	version, err := exec.Command(l.Kops, "version", "--short").Output()
	if err != nil {
		return fmt.Errorf("running %s version --short: %w", l.Kops, err)
	}
	l.kopsVersion = strings.TrimSpace(string(version))
	script := fmt.Appendf(nil, kopsWrapper, l.info.Control, shellQuote(l.kopsVersion), l.proxyURL(), shellQuote(l.Kops))
	return os.WriteFile(l.dir.path(binDir, "kops"), script, 0o700)
}

// channel is where a real kops finds its channel, which it would otherwise fetch from the internet.
func (l *lab) channel() string {
	if l.Kops == "" {
		return ""
	}
	return l.info.Control + "/kops/channel"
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
