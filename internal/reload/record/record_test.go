package record

import "testing"

// What an earlier release stored must open whole, so this sample never changes.
const version1 = `{"version":1,"serial":7,"key":"v1","manifest":"0123","digests":{"secret/db":"4567"},"pins":{"secret/db":"db-rotator-4567"},` +
	`"delivery":{"changed":["secret/db"],"since":"2026-12-25T10:00:00Z","stamp":"89ab","evicts":true,"evictsUntil":"2026-12-25T09:00:00Z","stalled":true},` +
	`"reverts":{"count":2,"of":"cdef","last":"2026-12-25T10:01:00Z"}}`

const withLaterFields = `{"version":1,"serial":8,"key":"v1","manifest":"0123","digests":{"certs:secret/ca":"4567","secretproviderclass/vault":"89ab@12"},` +
	`"delivery":{"changed":["certs:secret/ca"],"since":"2026-12-25T10:00:00Z","restartAt":"2026-12-25T10:00:01Z","run":"report-cdef"},` +
	`"ignored":["secret/quiet"],"listing":{"of":"0123","since":"2026-12-25T09:00:00Z"},"canary":{"id":"4567","of":["certs:secret/ca"]}}`

func TestRecordOfVersion1OpensWhole(t *testing.T) {
	for _, sample := range []string{version1, withLaterFields} {
		if got := Decode(sample).Encode(); got != sample {
			t.Errorf("written back, it is\n%s", got)
		}
	}
}
