package copies_test

import (
	"slices"
	"testing"
)

// Whatever surrounds a copy of the old CA, on lines of its own, must neither hide it nor end the search.
func FuzzSurroundings(f *testing.F) {
	f.Add([]byte("ca: |"), []byte("# the end"), uint8(0))
	f.Add([]byte("eyJ.eyJ."), []byte{0x30, 0x82, 0xff, 0xff, 0x30}, uint8(1))
	f.Add([]byte(`\\u00`), []byte("%2"), uint8(2))
	forms := []string{bundle(oldCA), wrapped(76, "\r\n")(bundle(oldCA)), string(oldCA.Certificate.Raw)}
	search := newSearch()
	f.Fuzz(func(t *testing.T, before, after []byte, form uint8) {
		value := slices.Concat(before, []byte("\n"+forms[int(form)%len(forms)]+"\n"), after)
		if found := search.In(value); !slices.Equal(found.LoneCAs, []string{"kubernetes-ca"}) {
			t.Errorf("found %+v", found)
		}
	})
}
