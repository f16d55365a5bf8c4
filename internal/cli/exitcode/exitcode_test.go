package exitcode

import (
	"errors"
	"fmt"
	"testing"

	"rotator/internal/fault"
)

func TestEachKindKeepsItsDocumentedCode(t *testing.T) {
	for want, kind := range map[int]fault.Kind{
		1: fault.Failed, 2: fault.Usage, 3: fault.Refused, 4: fault.Locked, 5: fault.Paused, 130: fault.Interrupted, 143: fault.Terminated,
	} {
		if got := Of(fmt.Errorf("wrapped: %w", kind.Errorf("stop"))); got != want || KindOf(want) != kind {
			t.Errorf("%s exits with %d, and %d reads as %s", kind, got, want, KindOf(want))
		}
	}
	for want, err := range map[int]error{0: nil, 1: errors.New("plain"), 42: &ChildError{Code: 42, Cause: errors.New("exit status 42")}} {
		if got := Of(err); got != want {
			t.Errorf("%v exits with %d, want %d", err, got, want)
		}
	}
}
