package report

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTokenSecretGap(t *testing.T) {
	const secret = "samples/token"
	old, reissued, none := DigestOf([]byte("old")), DigestOf([]byte("new")), DigestOf(nil)
	for name, test := range map[string]struct {
		// story begins with a pod that holds the old token, and stops it with stopPod.
		story func(m *Meter, stopPod func())
		want  float64
	}{
		"a restart without a reissue is no gap": {func(m *Meter, stopPod func()) {
			stopPod()
			time.Sleep(3 * time.Second)
			m.PodHolds(secret, old)
		}, 0},
		"it lasts until the replacement runs": {func(m *Meter, stopPod func()) {
			m.SecretHolds(secret, none)
			time.Sleep(time.Second)
			m.SecretHolds(secret, reissued)
			stopPod()
			time.Sleep(2 * time.Second)
			m.PodHolds(secret, reissued)
		}, 3},
		"it lasts until the old pod has stopped": {func(m *Meter, stopPod func()) {
			m.SecretHolds(secret, reissued)
			m.PodHolds(secret, reissued)
			time.Sleep(4 * time.Second)
			stopPod()
		}, 4},
		"it ends when the same token comes back": {func(m *Meter, _ func()) {
			m.SecretHolds(secret, none)
			time.Sleep(time.Second)
			m.SecretHolds(secret, old)
		}, 1},
		"it grows while nobody restarts the pod": {func(m *Meter, _ func()) {
			m.SecretHolds(secret, reissued)
		}, 60},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := NewMeter()
				m.SecretHolds(secret, old)
				test.story(m, m.PodHolds(secret, old))
				time.Sleep(time.Minute)
				if got := m.Report().TokenSecretGap; got != test.want {
					t.Errorf("the gap is %v s, want %v s", got, test.want)
				}
			})
		})
	}
}
