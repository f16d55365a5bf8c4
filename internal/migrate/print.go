package migrate

import (
	"encoding/json"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"rotator/internal/text"
	"rotator/internal/words"
)

const commentWidth = 100

// YAML returns a values file, with the notes as its comments.
func (r Result) YAML() ([]byte, error) {
	values, err := yaml.Marshal(r.Values)
	if err != nil {
		return nil, err
	}
	var page strings.Builder
	// Plain keeps a line break in an annotation from ending its comment.
	comment := func(prefix, line string) {
		for _, wrapped := range text.Hang(prefix, text.Plain(line), commentWidth) {
			fmt.Fprintln(&page, strings.TrimSpace("# "+wrapped))
		}
	}
	comment("", "Values for rotator's chart, to take over from:")
	for _, install := range r.Installs {
		comment("  ", install.String()+" ("+install.Image+")")
	}
	comment("", "With them, the controller looks after "+words.Count(r.Followed, "workload")+". Nothing has been changed.")
	page.Write(values)
	section := func(title string, notes []Note) {
		fmt.Fprintf(&page, "\n# %s\n", title)
		for _, note := range notes {
			comment("- ", note.Text)
			for _, subject := range note.Subjects {
				comment("    ", subject)
			}
		}
	}
	section("To do", r.ToDo)
	section("What will differ", r.Differences)
	return []byte(page.String()), nil
}

// JSON returns the result for programs.
func (r Result) JSON() ([]byte, error) {
	encoded, err := json.MarshalIndent(r, "", "  ")
	return append(text.PlainJSON(encoded), '\n'), err
}
