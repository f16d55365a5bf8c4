package rotation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"rotator/internal/fault"
	"rotator/internal/harm"
	"rotator/internal/report"
	"rotator/internal/store"
	"rotator/pkg/phases"
)

const checkpointVersion = 1

// checkpoint is a rotation's intent and progress. It holds key IDs and never key material.
type checkpoint struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	ID      string `json:"id"`
	PlanID  string `json:"planId"`
	// Past says of each earlier rotation's ID whether its new keys were kept.
	Past  map[string]bool `json:"past,omitempty"`
	Lease *lease          `json:"lease,omitempty"`

	Strategy    phases.Strategy      `json:"strategy"`
	Credentials []string             `json:"credentials"`
	NodeRolls   int                  `json:"nodeRolls"`
	Keys        map[string]keyChange `json:"keys"`
	Archive     string               `json:"archive"`
	Archived    []string             `json:"archived,omitempty"` // the kOps secrets in it, recorded before any of them changes
	SpecHash    string               `json:"specHash"`
	Rollback    *rollback            `json:"rollback,omitempty"`
	Escalated   bool                 `json:"escalated,omitempty"`

	// Since is the store's time when the rotation, or its rollback, began.
	Since time.Time `json:"since"`
	// Trust is where the store and the templates are meant to be. It is recorded before they are written.
	Trust    phases.Trust       `json:"trust,omitempty"`
	Phases   []phaseRecord      `json:"phases"`
	Profiles map[string]profile `json:"profiles,omitempty"` // by nodeup config hash
	Marks    marks              `json:"marks"`
	// Launches is what each instance group would boot, keys apart, as the last run accepted it.
	Launches map[string]launchDigest `json:"launches,omitempty"`
	// Updating means that an update of node groups may have died halfway, in parts that no template shows.
	Updating bool `json:"updating,omitempty"`
	// Reissuing is the token Secret whose consumers have yet to be restarted.
	Reissuing string `json:"reissuing,omitempty"`
	// The hook has yet to hear of these.
	UnannouncedPhase  phases.Name `json:"unannouncedPhase,omitempty"`
	UnannouncedTokens []string    `json:"unannouncedTokens,omitempty"`

	// Baseline is how well the cluster was, so that no later run takes harm for how it always was.
	Baseline *harm.Record `json:"baseline,omitempty"`

	Audit audit `json:"audit"`
}

// keyChange is the intent for one keyset. New is recorded before that key exists.
type keyChange struct {
	From string   `json:"from"` // the key that signed at the start
	Old  []string `json:"old"`  // all that were trusted then
	New  string   `json:"new"`
	Own  string   `json:"own,omitempty"` // the SHA-256 of the operator's certificate
}

// rollback is how far the rotation had come when it was turned around.
type rollback struct {
	Promoted bool `json:"promoted"`
}

type phaseRecord struct {
	Name       phases.Name `json:"name"`
	StartedAt  time.Time   `json:"startedAt,omitzero"` // once its gate was passed
	FinishedAt time.Time   `json:"finishedAt,omitzero"`
}

// marks are what cannot be read back from the cluster. Their times are the API server's.
type marks struct {
	RootCA    *time.Time `json:"rootCA,omitempty"` // pods scheduled later read the new CA
	Tokens    *time.Time `json:"tokens,omitempty"` // pods scheduled later got new tokens
	Rewritten bool       `json:"rewritten,omitempty"`
	// ReadBack is missing where an earlier release took a refusal with 404 or 409 for a rewrite.
	ReadBack bool `json:"readBack,omitempty"`
}

type audit struct {
	Earlier  []phaseRecord        `json:"earlierPhases,omitempty"`
	Runs     []report.Run         `json:"runs,omitempty"`
	Replaced []report.Replacement `json:"replaced,omitempty"`
	Pods     int                  `json:"pods,omitempty"`
	Tokens   []string             `json:"tokenSecrets,omitempty"`
	Proof    []report.Check       `json:"proof,omitempty"`
	Plans    []report.EarlierPlan `json:"earlierPlans,omitempty"`
}

func (c *checkpoint) phase(name phases.Name) *phaseRecord {
	if i := slices.IndexFunc(c.Phases, func(record phaseRecord) bool { return record.Name == name }); i >= 0 {
		return &c.Phases[i]
	}
	return &phaseRecord{}
}

func (c *checkpoint) started(name phases.Name) bool { return !c.phase(name).StartedAt.IsZero() }
func (c *checkpoint) done(name phases.Name) bool    { return !c.phase(name).FinishedAt.IsZero() }
func (c *checkpoint) rotates(name string) bool      { return slices.Contains(c.Credentials, name) }

// next is the first phase that is not done, or "".
func (c *checkpoint) next() phases.Name {
	for _, record := range c.Phases {
		if record.FinishedAt.IsZero() {
			return record.Name
		}
	}
	return ""
}

func (c *checkpoint) finished() bool { return c.next() == "" }

// earlierPhase is a phase as the rotation that is being rolled back left it.
func (c *checkpoint) earlierPhase(name phases.Name) phaseRecord {
	if i := slices.IndexFunc(c.Audit.Earlier, func(record phaseRecord) bool { return record.Name == name }); i >= 0 {
		return c.Audit.Earlier[i]
	}
	return phaseRecord{}
}

// shelvePlan keeps for the audit record what a rollback or an escalation is about to replace.
func (c *checkpoint) shelvePlan(now time.Time) {
	plan := report.EarlierPlan{
		RotationID: c.ID, PlanID: c.PlanID, Strategy: string(c.Strategy), Rollback: c.Rollback != nil, Credentials: slices.Clone(c.Credentials),
		FinishedAt: c.phase(phases.Verify).FinishedAt, ReplacedAt: now.UTC(), Proof: c.Audit.Proof,
	}
	if c.keepsArchive() {
		plan.Archive = c.Archive
	}
	c.Audit.Plans = append(c.Audit.Plans, plan)
}

// restart begins the phases anew, keeping the earlier ones for the audit record.
func (c *checkpoint) restart(since time.Time) {
	for _, record := range c.Phases {
		if !record.StartedAt.IsZero() {
			c.Audit.Earlier = append(c.Audit.Earlier, record)
		}
	}
	c.Phases = nil
	for _, name := range c.Strategy.Names() {
		c.Phases = append(c.Phases, phaseRecord{Name: name})
	}
	c.Since, c.Trust, c.Marks, c.Audit.Proof = since, "", marks{}, nil
	c.UnannouncedPhase = "" // the hook would take it for a phase of the new plan
}

// stored is the checkpoint as it was read. Its state is nil if there is none.
type stored struct {
	state *checkpoint
	store.Object
}

func checkpointURL(edges Edges) string { return edges.Cluster.URL("backups/rotator/checkpoint.json") }

func readCheckpoint(ctx context.Context, edges Edges) (stored, error) {
	object, err := edges.Store.Get(ctx, checkpointURL(edges))
	if errors.Is(err, store.ErrNotFound) {
		return stored{}, nil
	}
	if err != nil {
		return stored{}, err
	}
	var header struct{ Version int }
	if json.Unmarshal(object.Data, &header) == nil && header.Version > checkpointVersion {
		return stored{}, fault.Refused.Errorf("the checkpoint %s has format version %d, and this rotator reads up to %d", checkpointURL(edges), header.Version, checkpointVersion).
			WithHint("use the newer rotator that wrote it")
	}
	state, err := parseCheckpoint(object.Data, edges.Cluster.Name)
	if err != nil {
		return stored{}, fault.Refused.Errorf("the checkpoint %s is damaged: %w", checkpointURL(edges), err).
			WithHint("restore an earlier version of it; failing that, move it away and start a new rotation, which takes every trusted key as old")
	}
	return stored{state, object}, nil
}

func parseCheckpoint(data []byte, cluster string) (*checkpoint, error) {
	state := &checkpoint{}
	if err := json.Unmarshal(data, state); err != nil {
		return nil, err
	}
	var names []phases.Name
	for _, record := range state.Phases {
		names = append(names, record.Name)
	}
	knownTrust := []phases.Trust{"", phases.Staged, phases.Promoted, phases.NodesNarrowed, phases.Regenerated, phases.Final}
	switch {
	case state.Version < 1 || state.ID == "" || state.Archive == "" || len(state.Credentials) == 0:
		return nil, errors.New("it lacks its version, ID or credentials")
	case state.Baseline != nil && state.Baseline.Version != harm.RecordVersion:
		return nil, fmt.Errorf("its record of the cluster's health has format version %d", state.Baseline.Version)
	case state.Cluster != cluster:
		return nil, fmt.Errorf("it belongs to the cluster %q", state.Cluster)
	case len(names) == 0 || !slices.Equal(names, state.Strategy.Names()) || !slices.Contains(knownTrust, state.Trust):
		return nil, errors.New("its phases are not those of its strategy")
	}
	for _, name := range state.Credentials {
		if change := state.Keys[name]; phases.IsKeyset(name) && (change.New == "" || !slices.Contains(change.Old, change.From)) {
			return nil, fmt.Errorf("it lacks the key IDs of %s", name)
		}
	}
	return state, nil
}
