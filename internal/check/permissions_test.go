package check

import (
	"fmt"
	"testing"

	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

func TestOnlyADeniedActionThatIsNeededBlocks(t *testing.T) {
	needed := []Need{{action: cloud.ModifyTemplate, phase: phases.Regenerate}, {action: cloud.TerminateInstances, phase: phases.Masters}}
	readOnly := map[cloud.Action]bool{cloud.ModifyTemplate: false, cloud.TerminateInstances: false, cloud.TagInstances: false}
	for name, test := range map[string]struct {
		allowed    map[cloud.Action]bool
		previewing bool
		want       string
	}{
		"one that is not needed": {map[cloud.Action]bool{cloud.ModifyTemplate: true, cloud.TerminateInstances: true, cloud.TagInstances: false}, false, ""},
		"nothing was tried":      {nil, true, ""},
		"one, in a dry run":      {map[cloud.Action]bool{cloud.ModifyTemplate: true, cloud.TerminateInstances: false}, true, "permission-denied masters true 1"},
		"all, in a dry run":      {readOnly, true, "read-only-credentials regenerate false 2"},
		"all, in a real run":     {readOnly, false, "permission-denied regenerate true 2"},
	} {
		var got string
		for _, f := range Permissions(needed, test.allowed, test.previewing) {
			got += fmt.Sprintf("%s %s %t %d", f.Code, f.Phase, f.Blocks, len(f.Subjects))
		}
		if got != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
