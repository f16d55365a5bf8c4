// Package config reads the file of --config, and decides which of its settings count. It knows no flag but --name and --state.
package config

import (
	"fmt"
	"strings"

	"rotator/internal/fault"
)

// File is a configuration as it was written.
type File struct {
	Path     string
	Defaults []Setting
	Clusters []Cluster
}

// Cluster is the entry of one cluster.
type Cluster struct {
	Place
	Name     string
	Settings []Setting
}

// Setting is what a file gives one flag.
type Setting struct {
	Place
	Flag    string
	Command string   // the only one that it is for, if it stands under commands
	Values  []string // as written; none for [], which means the flag's own default
	IsList  bool
	Quoted  bool
}

// Truth reads a setting as a switch, in any of the ways that YAML has had to write one.
func (s Setting) Truth() (on, isSwitch bool) {
	if s.IsList {
		return false, false
	}
	on, isSwitch = truths[strings.ToLower(s.Values[0])]
	return on, isSwitch
}

var truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// Place is where something stands in a file.
type Place struct {
	File string
	Line int
	Keys string // those that lead to it, as in "defaults > window"
}

// Position is the form that editors jump to.
func (p Place) Position() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Errorf words a mistake at this place.
func (p Place) Errorf(format string, args ...any) *fault.Error {
	where := p.Position()
	if p.Keys != "" {
		where += ": " + p.Keys
	}
	return fault.Usage.Errorf("%s: %w", where, fmt.Errorf(format, args...))
}
