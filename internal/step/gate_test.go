package step

import (
	"testing"

	"rotator/internal/finding"
)

func TestWhatAGateDoesAboutItsFindings(t *testing.T) {
	lasting := finding.Blocker("any", "", "")
	mendable, transient := lasting.Mendable(), lasting.Transient()
	for name, test := range map[string]struct {
		blockers          []finding.Finding
		mended, outOfTime bool
		want              verdict
	}{
		"nothing":                     {nil, true, true, open},
		"lasting":                     {[]finding.Finding{transient, lasting}, false, false, refuse},
		"mendable":                    {[]finding.Finding{lasting, mendable}, false, true, mend},
		"mended a moment ago":         {[]finding.Finding{mendable}, true, false, lookAgain},
		"mended in vain":              {[]finding.Finding{mendable}, true, true, refuse},
		"transient":                   {[]finding.Finding{transient}, false, false, lookAgain},
		"transient, but for too long": {[]finding.Finding{transient}, false, true, refuse},
	} {
		if got := verdictOn(test.blockers, test.mended, test.outOfTime); got != test.want {
			t.Errorf("%s: got verdict %d, want %d", name, got, test.want)
		}
	}
}
