package model

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/cli/exitcode"
	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/pkg/phases"
)

const rotationID = "model"

func TestMain(m *testing.M) {
	pool()
	debug.SetGCPercent(400) // the heap is small and turns over fast
	os.Exit(m.Run())
}

// invocation is a run about to start, for a test to tamper with.
type invocation struct {
	*process
	edges    rotation.Edges
	options  rotation.Options
	editPlan func(phases.Plan) phases.Plan
}

type result struct {
	*process
	status report.Status
	err    error
	took   time.Duration
}

// said is all that the operator was told.
func (r result) said() string {
	if r.err == nil {
		return r.text()
	}
	return fmt.Sprintf("%s\nerror: %v\nhint: %s", r.text(), r.err, fault.HintOf(r.err))
}

// run is one `rotator rotate --yes` or `rotator rollback --yes`.
func (w *world) run(options rotation.Options, tamper ...func(*invocation)) result {
	began := time.Now()
	p := w.newProcess()
	w.with(func() {
		w.rules.mayDip = options.MaxUnavailable != nil && options.MaxUnavailable.String() != "0"
		w.rules.forcePods = options.Overrides.ForcePods
	})
	r := result{process: p}
	r.status, r.err = execute(p, options, tamper)
	r.took = time.Since(began)
	w.with(func() {
		w.judgeText("the output", r.said()+string(must(json.Marshal(r.status))))
		p.exit()
	})
	return r
}

func execute(p *process, options rotation.Options, tamper []func(*invocation)) (report.Status, error) {
	edges, err := p.edges()
	if err != nil {
		return report.Status{}, err
	}
	if p.world.shape.terraform {
		edges.Apply = tool{p}.terraform
	}
	i := &invocation{process: p, edges: edges, options: options}
	for _, change := range tamper {
		change(i)
	}
	i.options.Who = fmt.Sprint("run ", p.id)
	i.options.ExitCode = exitcode.Of
	run, err := rotation.Prepare(p.ctx, i.edges, i.options)
	if err != nil {
		return report.Status{}, err
	}
	if i.editPlan != nil {
		run.Plan = i.editPlan(run.Plan)
	}
	return run.Execute(p.ctx)
}

// goalOf says, from the documentation alone, what a rotation with these options comes to.
func (w *world) goalOf(options rotation.Options) goal {
	chosen := func(name string) bool {
		return (options.Only == nil || slices.Contains(options.Only, name)) && !slices.Contains(options.Except, name)
	}
	g := goal{before: w.snapshot(), tokens: chosen("tokens"), leaves: chosen("leaf-certs"), newKeys: 1, emergency: options.Strategy == phases.Emergency}
	for name := range credentialCount {
		g.rotated[name] = w.shape.has(name) && chosen(name.String())
	}
	anyKey := slices.Contains(g.rotated[:], true)
	nodeKey := g.rotated[kubernetesCA] || g.rotated[ciliumCA]
	tokenFile := g.tokens && w.shape.tokenFile
	switch {
	case g.emergency:
		g.masterRolls = one(anyKey || g.leaves || tokenFile) + one(g.rotated[encryptionKey])
		g.nodeRolls = one(nodeKey || g.leaves)
	case anyKey:
		g.masterRolls, g.nodeRolls = 3, one(g.leaves)
	default:
		g.masterRolls, g.nodeRolls = one(g.leaves)+one(tokenFile), one(g.leaves)
	}
	if nodeKey && !g.emergency {
		g.nodeRolls = 3 - one(w.narrows(options)) - one(bridges(options, g))
	}
	return g
}

// narrows reports whether nodes are to be replaced twice, and not three times.
func (w *world) narrows(options rotation.Options) bool {
	s := &w.shape
	return options.NodeRolls != 3 && !s.terraform && s.canFilterUpdates() && !s.filterSpoilsBastion()
}

// bridges reports whether a bridge is to spare the nodes a roll.
func bridges(options rotation.Options, g goal) bool {
	return options.NodeRolls <= 1 && !g.emergency && g.rotated[kubernetesCA] && !g.rotated[ciliumCA]
}

// begin sets the rules that these options promise, and returns their goal.
func (w *world) begin(options rotation.Options) (g goal) {
	w.with(func() {
		w.rules.graceful = options.Strategy != phases.Emergency
		w.rules.narrowing = w.narrows(options)
		w.rules.sts = options.STSRole != ""
		w.rules.bridged = bridges(options, w.goalOf(options))
		g = w.goalOf(options)
	})
	return g
}

// anyRolls is for a cluster in which machines come and go for other reasons too.
func (g goal) anyRolls() goal {
	g.masterRolls, g.nodeRolls = unlimited, unlimited
	return g
}

// story is every write and all output, for -story.
func (w *world) story(runs ...result) string {
	var text strings.Builder
	w.with(func() {
		for _, e := range w.history {
			if e.subject != checkpointURL {
				fmt.Fprintf(&text, "  %v run %d: %v\n", e.at.Sub(epoch), e.process, e.call)
			}
		}
	})
	for _, r := range runs {
		fmt.Fprintf(&text, "run %d said:\n%s\n", r.id, r.said())
	}
	return text.String()
}
