package kubeapi

import "testing"

func TestWhetherAQuotaHasRoomForAReplacement(t *testing.T) {
	const exceeded = `pods "web-x" is forbidden: exceeded quota: small, requested: pods=1,requests.cpu=500m, `
	for refusal, want := range map[string]bool{
		exceeded + "used: pods=3,requests.cpu=1500m, limited: pods=3,requests.cpu=1500m": true,
		exceeded + "used: pods=3,requests.cpu=1500m, limited: pods=3,requests.cpu=1":     false,
		`pods "web-x" is forbidden: failed quota: small: must specify requests.cpu`:      false,
	} {
		if got := quotaIsJustFull(refusal); got != want {
			t.Errorf("%s: got %t", refusal, got)
		}
	}
}
