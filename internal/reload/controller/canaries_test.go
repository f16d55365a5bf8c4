package controller

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/workload"
)

func TestWhoMayFollowACanary(t *testing.T) {
	valueOf := func(id, a string, except ...string) []value {
		object := digest.Of(&corev1.Secret{Data: map[string][]byte{"a": []byte(a), "b": nil}})
		return []value{{policy.Input{Ref: policy.RefOf(id), Except: except}, object}}
	}
	const whole, keyA, keyB = "shop:secret/db", "shop:secret/db/a", "shop:secret/db/b"
	for name, test := range map[string]struct {
		tried, asked  []value
		during, after string
	}{
		"the same key":              {valueOf(keyA, "1"), valueOf(keyA, "1"), "waits", "goes"},
		"another value":             {valueOf(keyA, "1"), valueOf(keyA, "2"), "waits", "tries"},
		"another key":               {valueOf(keyA, "1"), valueOf(keyB, "1"), "tries", "tries"},
		"another namespace":         {valueOf(keyA, "1"), valueOf("mall:secret/db/a", "1"), "tries", "tries"},
		"a key of what was tried":   {valueOf(whole, "1"), valueOf(keyA, "1"), "waits", "goes"},
		"more than what was tried":  {valueOf(keyA, "1"), valueOf(whole, "1"), "waits", "tries"},
		"a key that the trial left": {valueOf(whole, "1", "a"), valueOf(keyA, "1"), "waits", "tries"},
	} {
		c := newCanaries()
		c.wake = func(workload.ID) {}
		first, second := workload.ID{Name: "first"}, workload.ID{Name: "second"}
		verdict := func() string {
			switch awaited, unproved := c.ask(second, test.asked, false); {
			case awaited != nil:
				return "waits"
			case len(unproved) > 0:
				return "tries"
			}
			return "goes"
		}
		c.ask(first, test.tried, true)
		during := verdict()
		c.prove(test.tried, time.Now())
		c.set(first, trial{})
		if after := verdict(); during != test.during || after != test.after {
			t.Errorf("%s: it %s during the trial, and %s after it", name, during, after)
		}
	}
}
