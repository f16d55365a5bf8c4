package network

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestANameGetsItsAddressAfterTheLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var names Names
		expect := func(want ...string) {
			t.Helper()
			synctest.Wait()
			if got := names.Lookup("api"); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
		remove := names.Add("api", "172.20.0.4", time.Minute)
		expect()
		time.Sleep(time.Minute)
		expect("172.20.0.4")
		remove()
		expect()
	})
}
