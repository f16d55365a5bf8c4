package ipsec_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"rotator/internal/ipsec"
	"rotator/internal/kube"
	"rotator/internal/report"
)

var secret = strings.Repeat("ab", 20)

func parse(t *testing.T, line string) ipsec.Key {
	t.Helper()
	key, err := ipsec.Parse([]byte(line))
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func TestTheNextKeyChangesOnlyTheIDAndTheSecret(t *testing.T) {
	for line, want := range map[string]string{
		"3 rfc4106(gcm(aes)) " + secret + " 128":                      `^4 rfc4106\(gcm\(aes\)\) [0-9a-f]{40} 128$`,
		"15+ rfc4106(gcm(aes)) 0x" + secret + " 128\r\n":              `^1\+ rfc4106\(gcm\(aes\)\) [0-9a-f]{40} 128$`,
		"14+ hmac(sha256) " + secret + " cbc(aes) " + secret + "abab": `^15\+ hmac\(sha256\) [0-9a-f]{40} cbc\(aes\) [0-9a-f]{44}$`,
	} {
		old := parse(t, line)
		next := old.Next()
		if got := string(next.Line()); !regexp.MustCompile(want).MatchString(got) || strings.Contains(got, secret) {
			t.Errorf("after %v comes %q", old, got)
		}
		if stored, err := ipsec.ParseStored(next.Stored()); err != nil || !stored.Equal(next) {
			t.Errorf("%v does not survive the store: %v", next, err)
		}
		if back := old.After(next); !back.SameSecret(old) || back.SameSecret(next) || back.ID != next.ID%15+1 {
			t.Errorf("the way back from %v to %v is %v", next, old, back)
		}
		if printed := fmt.Sprintf("%v %+v %#v %s", old, old, old, old); strings.Contains(printed, secret) {
			t.Error("a key can be printed")
		}
	}
}

func TestWhatIsNoKeyIsRefusedWithoutBeingQuoted(t *testing.T) {
	const aead = " rfc4106(gcm(aes)) "
	for stored, cause := range map[string]string{
		secret:                                 "not YAML",
		"key: 3" + aead + secret + " 128":      "not YAML",
		"keys: " + secret:                      "neither",
		"keys: 0" + aead + secret + " 128":     "key ID",
		"keys: 16" + aead + secret + " 128":    "key ID",
		"keys: 3" + aead + secret + "z 128":    "hexadecimal",
		"keys: 3" + aead + "0x 128":            "hexadecimal",
		"keys: |\n 3 a " + secret + " 1\n 4 a": "several lines",
	} {
		if _, err := ipsec.ParseStored([]byte(stored)); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), secret) {
			t.Errorf("want %q for %q, got %v", cause, stored, err)
		}
	}
}

func TestAKeyIsFoundInAManifest(t *testing.T) {
	key := parse(t, "3 gcm "+secret+" 128")
	for manifest, want := range map[string]bool{
		"keys: 3 gcm " + secret + " 128":         true,
		"keys: '3 gcm " + secret + "\n  128'\n":  true,
		"keys: 13 gcm " + secret + " 128\n":      false,
		"keys: 3 gcm " + secret[2:] + "cd 128\n": false,
	} {
		if key.In([]byte(manifest)) != want {
			t.Errorf("want %t for %q", want, manifest)
		}
	}
}

func TestAgents(t *testing.T) {
	names := func(subjects []report.Subject) (names string) {
		for _, subject := range subjects {
			names += subject.Name
		}
		return names
	}
	for name, test := range map[string]struct {
		change                  func(*ipsec.Agents)
		obstacles, behind, deaf string
	}{
		"well":             {change: func(*ipsec.Agents) {}},
		"one is behind":    {change: func(a *ipsec.Agents) { a.KeyIDs["b"] = 2 }, behind: "b"},
		"one is cut off":   {change: func(a *ipsec.Agents) { a.Nodes[0].Ready = false }, deaf: "a"},
		"an agent is down": {change: func(a *ipsec.Agents) { a.Pods[1].Ready = false }, deaf: "b"},
		"a Node has gone":  {change: func(a *ipsec.Agents) { a.KeyIDs["gone"] = 2 }},
		"a Node is new":    {change: func(a *ipsec.Agents) { a.Nodes = append(a.Nodes, kube.Node{Name: "c"}) }},
		"no watcher":       {change: func(a *ipsec.Agents) { a.Config["enable-ipsec-key-watcher"] = "false" }, obstacles: "enable-ipsec-key-watcher"},
		"a mesh":           {change: func(a *ipsec.Agents) { a.Config["cluster-id"] = "7" }, obstacles: "cluster-id"},
		"an upgrade":       {change: func(a *ipsec.Agents) { a.Images = []string{"v1", "v2"} }, obstacles: "the DaemonSet cilium"},
		"WireGuard": {change: func(a *ipsec.Agents) {
			a.Config, a.KeyIDs["a"], a.Pods = map[string]string{"cluster-id": "7"}, 255, nil
		}},
	} {
		agents := ipsec.Agents{Cilium: kube.Cilium{Config: map[string]string{"enable-ipsec": "true", "cluster-id": "0"}, KeyIDs: map[string]int{"a": 3, "b": 3}}}
		for _, node := range []string{"a", "b"} {
			agents.Nodes = append(agents.Nodes, kube.Node{Name: node, Ready: true})
			agents.Pods = append(agents.Pods, kube.Pod{Ref: kube.Ref{Namespace: "kube-system"}, Node: node, Ready: true, Labels: map[string]string{"k8s-app": "cilium"}})
		}
		test.change(&agents)
		if obstacles, behind, deaf := names(agents.Obstacles()), names(agents.NotOn(3)), names(agents.Deaf()); obstacles != test.obstacles || behind != test.behind || deaf != test.deaf {
			t.Errorf("%s: obstacles %q, behind %q, deaf %q", name, obstacles, behind, deaf)
		}
	}
	for setting, want := range map[string]time.Duration{"": 5 * time.Minute, "20m": 20 * time.Minute} {
		if got := (ipsec.Agents{Cilium: kube.Cilium{Config: map[string]string{"ipsec-key-rotation-duration": setting}}}).Overlap(); got != want {
			t.Errorf("the overlap for %q is %v", setting, got)
		}
	}
}
