package report

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"rotator/internal/text"
)

// Format is a way to print a document.
type Format string

// The formats.
const (
	Table    Format = "table"
	JSON     Format = "json"
	Markdown Format = "markdown"
)

// Document is a Plan, Status, Proof, Inspection or Consumers.
type Document interface {
	Empty() bool
	layOut(page)
}

// Empty reports whether the work failed before there was anything to print.
func (h Header) Empty() bool { return h.Kind == "" }

// page is what a document is laid out on. Every string is taken as plain
// text, so a name from the cluster cannot become markup or move the cursor.
type page interface {
	title(title string)
	heading(heading string)
	paragraph(tone text.Tone, paragraph string)
	facts(facts []fact)
	list(items []string)
	table(table table)
	finding(finding Finding)
	timeline(spans []span)
	// appendix is a table too long for a terminal.
	appendix(summary string, table table)
	String() string
}

// fact is a labelled value. An empty one is left out.
type fact struct{ label, value string }

type table struct {
	columns []string
	rows    [][]string
	// whole keeps every row: its length does not grow with the cluster.
	whole bool
}

// span is a stretch of the timeline.
type span struct {
	name       string
	start, end time.Time
	unfinished bool
}

// Write prints a document.
func Write(w io.Writer, format Format, document Document) error {
	if format == JSON {
		encoded, err := json.Marshal(document, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
		if err != nil {
			return err
		}
		_, err = w.Write(append(text.PlainJSON(encoded), '\n'))
		return err
	}
	var p page = &terminalPage{screen: text.ScreenOf(w)}
	if format == Markdown {
		p = &markdownPage{}
	}
	document.layOut(p)
	_, err := io.WriteString(w, p.String())
	return err
}

func (s span) took() string {
	return either(s.unfinished, "unfinished", text.Span(s.end.Sub(s.start)))
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

// trimmed drops empty columns, and the rows beyond a limit, which the note then counts.
func (t table) trimmed(limit int) (trimmed table, note string) {
	if !t.whole && len(t.rows) > limit {
		note = fmt.Sprintf("and %d more, which `-o json` lists", len(t.rows)-limit)
		t.rows = t.rows[:limit]
	}
	trimmed.rows = make([][]string, len(t.rows))
	for c, column := range t.columns {
		if slices.ContainsFunc(t.rows, func(row []string) bool { return row[c] != "" }) {
			trimmed.columns = append(trimmed.columns, column)
			for r, row := range t.rows {
				trimmed.rows[r] = append(trimmed.rows[r], row[c])
			}
		}
	}
	return trimmed, note
}

func tableSection(p page, heading string, t table) {
	if len(t.rows) > 0 {
		p.heading(heading)
		p.table(t)
	}
}

func listSection(p page, heading string, items []string) {
	if len(items) > 0 {
		p.heading(heading)
		p.list(items)
	}
}

// groupBy gathers items with the same key, in the order in which keys first appear.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		i, known := index[key(item)]
		if !known {
			i = len(groups)
			index[key(item)] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

func day(t time.Time) string    { return formatted(t, time.DateOnly) }
func moment(t time.Time) string { return formatted(t, time.DateTime+" UTC") }

func formatted(t time.Time, layout string) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(layout)
}

func joined(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func when(condition bool, words string) string { return either(condition, words, "") }

func either(condition bool, then, otherwise string) string {
	if condition {
		return then
	}
	return otherwise
}
