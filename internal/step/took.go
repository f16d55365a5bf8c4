package step

import (
	"rotator/internal/checkpoint"
)

// noteTook keeps what this run has seen, so that the estimate of a later one can go by it.
func (t *Tools) noteTook() {
	var took checkpoint.Took
	took.MasterBoot, took.MasterDrain = t.Timings.UsualMaster()
	took.NodeBoot, took.NodeDrain = t.Timings.UsualNode()
	took.Update = t.Converge.LastUpdate
	t.Journal.Edit(func(state *checkpoint.State) { state.Audit.Took = took.Or(state.Audit.Took) })
}
