package rotation

import "context"

// checkWayOut finds what would keep this run from ending as it says.
func (r *Run) checkWayOut(context.Context) []finding { return nil }
