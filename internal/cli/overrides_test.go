package cli

import (
	"strings"
	"testing"
)

func TestOverridesAreSwitchesOrNames(t *testing.T) {
	for line, want := range map[string]string{
		"--force-pods":                                  "true",
		"--force-pods=false":                            "false",
		"--force-pods=1|--force-pods":                   "true",
		"--force-pods=shop/b, Shop/a|--force-pods=ci/*": "ci/*,shop/a,shop/b",
		"--force-pods=job/batch/import":                 "job/batch/import",
		"--force-pods=db":                               `"db" is not NAMESPACE/NAME`,
		"--force-pods=no":                               `"no" is not NAMESPACE/NAME`,
		"--force-pods=shop/":                            "is not NAMESPACE/NAME",
		"--force-pods=*/db":                             "not at its end",
		"--force-pods=*":                                "with no value",
		"--force-pods=,":                                "it is empty",
		"--force-pods|--force-pods=shop/a":              "both with names and without",
		"--force-pods=shop/a|--force-pods":              "both with names and without",
		"--force-pods|--force-pods=false":               "already given",
	} {
		command, err := parse(t, strings.Split("rotate|"+line, "|")...)
		if got := command.Flag("force-pods").Value.String(); err == nil && got != want || err != nil && (!strings.Contains(want, " ") || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q gave %q, %v; want %q", line, got, err, want)
		}
	}
}
