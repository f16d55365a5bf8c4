package report

import "testing"

func TestAWriteIsLostOnlyIfItsValueComesAgain(t *testing.T) {
	meter := NewMeter()
	// 3 was stored, though its answer never came.
	for _, value := range []int{1, 2, 4, 5} {
		meter.Wrote(value)
	}
	if got := meter.Report(); got.Writes != 4 || got.LostWrites != 0 {
		t.Errorf("%d writes and %d lost, want 4 and 0", got.Writes, got.LostWrites)
	}
	meter.Reset()
	meter.Wrote(4)
	if got := meter.Report(); got.LostWrites != 2 || got.Failures[0].Kind != LostWrite {
		t.Errorf("4 and 5 were lost, but the report has %+v", got)
	}
}
