// Package record is the stored account of what a workload's pods were given.
package record

import (
	"encoding/json"
	"time"
)

const (
	// Annotation holds the record, outside the pod template.
	Annotation = "rotator/record"
	// Stamp is the pod template's annotation that starts a rollout.
	Stamp = "rotator/restarted-at"
	// Version is that of the format.
	Version = 1
)

// Record holds keyed digests and names, and never a value.
type Record struct {
	Version int `json:"version"`
	// Serial rises with each write. `kubectl rollout undo` brings an old record
	// back with the old template, and the highest one is the truth.
	Serial   int               `json:"serial"`
	Key      string            `json:"key"`               // the ID of the key that made the digests
	Manifest string            `json:"manifest"`          // a hash of the template, less pins and stamp
	Digests  map[string]string `json:"digests,omitempty"` // by input
	Pins     map[string]string `json:"pins,omitempty"`    // the name of each object's copy
	Delivery *Delivery         `json:"delivery,omitempty"`
	Reverts  Reverts           `json:"reverts,omitzero"`
	Ignored  []string          `json:"ignored,omitempty"` // objects in use that were ignored when last seen
	Listing  Listing           `json:"listing,omitzero"`
	Canary   Canary            `json:"canary,omitzero"`
}

// Listing says since when every object that some patterns match has had a digest. Any other is new.
type Listing struct {
	Of    string    `json:"of"` // a hash of the patterns
	Since time.Time `json:"since"`
}

// Canary marks a workload that got a change ahead of others, and has not become ready with it.
type Canary struct {
	ID string   `json:"id"` // what rotator/release must say
	Of []string `json:"of"` // the inputs
}

// Delivery is a rollout, a round of evictions or a run that has not ended.
type Delivery struct {
	Changed     []string  `json:"changed"`
	Since       time.Time `json:"since"`
	Stamp       string    `json:"stamp,omitempty"`
	Evicts      bool      `json:"evicts,omitempty"`
	EvictsUntil time.Time `json:"evictsUntil,omitzero"` // when the youngest stale pod was made
	RestartAt   time.Time `json:"restartAt,omitzero"`   // for an Argo Rollout's field of that name
	Run         string    `json:"run,omitempty"`        // the Job to make
	Stalled     bool      `json:"stalled,omitempty"`
}

// StampLostFrom reports whether a pod template with these annotations lacks the
// stamp that began the delivery, which may be nil.
func (d *Delivery) StampLostFrom(annotations map[string]string) bool {
	return d != nil && d.Stamp != "" && d.Stamp != annotations[Stamp]
}

// Reverts counts how often something took back an edit of the template.
type Reverts struct {
	Count int       `json:"count"`
	Of    string    `json:"of"` // the fingerprint of what was to be delivered
	Last  time.Time `json:"last"`
}

// Decode reads an annotation's value. Text that is no record of this version
// gives one with no key, which makes for a new baseline.
func Decode(text string) Record {
	var r Record
	if err := json.Unmarshal([]byte(text), &r); err != nil || r.Version != Version {
		return Record{Serial: r.Serial}
	}
	return r
}

// Encode returns the annotation's value.
func (r Record) Encode() string {
	text, _ := json.Marshal(r) // nothing in a Record can fail to encode
	return string(text)
}

// Latest picks among the workload's own annotation and those found elsewhere.
// Undone means that the workload has been given an older record back.
func Latest(own string, elsewhere []string) (latest Record, undone bool) {
	current := Decode(own)
	latest = current
	for _, text := range elsewhere {
		if other := Decode(text); other.Serial > latest.Serial {
			latest = other
		}
	}
	switch {
	case own == "":
		return latest, false
	case current.Key == "": // of an unknown version, which makes for a new baseline
		return Record{Serial: latest.Serial}, false
	}
	return latest, current.Serial < latest.Serial
}
