package window

import "testing"

func TestAWindowHasOneSpelling(t *testing.T) {
	for typed, want := range map[string]string{
		"mon-wed 1:00 - 5:30 europe/berlin": "Mon,Tue,Wed 01:00-05:30 Europe/Berlin",
		"Sat 22:00-02:00 UTC":               "Sat 22:00-02:00 UTC",
	} {
		for _, spelling := range []string{typed, want} {
			if got, err := Parse(spelling); err != nil || got.String() != want {
				t.Errorf("%q gave %q, %v", spelling, got, err)
			}
		}
	}
}
