package roll

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"rotator/internal/roll/schedule"
)

func TestASlowEvictionIsSentOnceAndAnsweredAtALaterLook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o outstanding
		e, refusal, sent := &schedule.Eviction{}, errors.New("no"), 0
		look := func() (bool, error) {
			o.keepOnly([][]*schedule.Eviction{{e}})
			return o.ask(e, true, func() error {
				sent++
				time.Sleep(500 * time.Millisecond)
				return refusal
			})
		}
		began := time.Now()
		for range 2 {
			if answered, _ := look(); answered || time.Since(began) != collidedAfter {
				t.Fatalf("after %v it is answered: %v", time.Since(began), answered)
			}
		}
		o.running.Wait()
		if answered, err := look(); !answered || !errors.Is(err, refusal) || sent != 1 {
			t.Errorf("sent %d times, and answered %v with %v", sent, answered, err)
		}
	})
}

func TestOnlySoManyEvictionsAreOutstanding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o outstanding
		defer o.running.Wait()
		o.keepOnly(nil)
		slow := func() error {
			time.Sleep(time.Minute)
			return nil
		}
		for i := range mostOutstanding + 1 {
			if answered, _ := o.ask(&schedule.Eviction{}, true, slow); answered != (i == mostOutstanding) {
				t.Errorf("eviction %d was waited for: %v", i, answered)
			}
		}
		o.keepOnly(nil)
		if answered, _ := o.ask(&schedule.Eviction{}, false, slow); !answered || len(o.answers) > 0 {
			t.Errorf("one that must be waited for was: %v; %d answers are kept", answered, len(o.answers))
		}
	})
}
