package record

import "testing"

// What an earlier release stored must open whole, so this sample never changes.
const version1 = `{"version":1,"serial":7,"key":"v1","manifest":"0123","digests":{"secret/db":"4567"},"pins":{"secret/db":"db-rotator-4567"},` +
	`"delivery":{"changed":["secret/db"],"since":"2026-12-25T10:00:00Z","stamp":"89ab","evicts":true,"evictsUntil":"2026-12-25T09:00:00Z","stalled":true},` +
	`"reverts":{"count":2,"of":"cdef","last":"2026-12-25T10:01:00Z"}}`

func TestRecordOfVersion1OpensWhole(t *testing.T) {
	if got := Decode(version1).Encode(); got != version1 {
		t.Errorf("written back, it is\n%s", got)
	}
}
