package report

import (
	"slices"
	"strings"
	"time"

	"rotator/internal/text"
	"rotator/internal/words"
)

const (
	terminalRows = 20
	indent       = "  "
	gutter       = "  "
	widestProse  = 100
	// The timeline's bars are as wide as there is room, within these.
	narrowestBar = 10
	widestBar    = 36
)

// terminalPage lays a document out in columns of text.
type terminalPage struct {
	strings.Builder
	screen       text.Screen
	afterHeading bool
}

func (p *terminalPage) print(tone text.Tone, lines ...string) {
	for _, line := range lines {
		p.WriteString(p.screen.Paint(tone, strings.TrimRight(line, " ")) + "\n")
	}
}

func (p *terminalPage) wrapped(tone text.Tone, prefix, content string) {
	p.print(tone, text.Hang(prefix, text.Plain(content), min(p.screen.Width, widestProse))...)
}

// block sets what follows apart, unless it belongs to a heading.
func (p *terminalPage) block() {
	if p.Len() > 0 && !p.afterHeading {
		p.WriteString("\n")
	}
	p.afterHeading = false
}

func (p *terminalPage) title(title string) { p.heading(title) }

func (p *terminalPage) heading(heading string) {
	p.afterHeading = false
	p.block()
	p.wrapped(text.Strong, "", heading)
	p.afterHeading = true
}

func (p *terminalPage) paragraph(tone text.Tone, paragraph string) {
	prefix := when(p.afterHeading, indent)
	p.block()
	p.wrapped(tone, prefix, paragraph)
}

func (p *terminalPage) facts(facts []fact) {
	p.block()
	facts = slices.DeleteFunc(facts, func(f fact) bool { return f.value == "" })
	width := 0
	for _, f := range facts {
		width = max(width, text.Width(f.label))
	}
	for _, f := range facts {
		p.wrapped(text.Normal, indent+text.Pad(f.label, width)+gutter, f.value)
	}
}

func (p *terminalPage) list(items []string) {
	p.block()
	for _, item := range items {
		p.wrapped(text.Normal, indent+"- ", item)
	}
}

func (p *terminalPage) finding(finding Finding) {
	p.block()
	tone, label := text.Caution, "warning: "
	if finding.Blocks {
		tone, label = text.Bad, "blocks: "
	}
	prefix := indent + label
	for _, line := range strings.Split(finding.Message, "\n") {
		p.wrapped(tone, prefix, line)
		prefix = text.Pad("", len(prefix))
	}
	p.columns(indent+indent, subjectTable("", finding.Subjects), false)
	if finding.Hint != "" {
		p.wrapped(text.Normal, indent+"hint: ", finding.Hint)
	}
	if finding.Code != "" {
		p.wrapped(text.Normal, indent+"code: ", finding.codeAndPhase())
	}
}

func (p *terminalPage) table(t table) {
	p.block()
	p.columns(indent, t, true)
}

func (p *terminalPage) appendix(string, table) {}

func (p *terminalPage) columns(margin string, t table, headed bool) {
	t, note := t.trimmed(terminalRows)
	if len(t.columns) == 0 {
		return
	}
	var rows [][]string
	if headed {
		rows = append(rows, words.Map(t.columns, strings.ToUpper))
	}
	for _, row := range t.rows {
		rows = append(rows, words.Map(row, text.Plain))
	}
	g := fitGrid(rows, margin, p.screen.Width)
	above := make([]string, len(t.columns))
	for r, row := range rows {
		tone := text.Normal
		if headed && r == 0 {
			tone = text.Faint
		}
		p.print(tone, g.lines(row, above)...)
		above = row
	}
	if note != "" {
		p.print(text.Faint, margin+note)
	}
}

func (p *terminalPage) timeline(spans []span) {
	start := slices.MinFunc(spans, func(a, b span) int { return a.start.Compare(b.start) }).start
	end := slices.MaxFunc(spans, func(a, b span) int { return a.end.Compare(b.end) }).end
	nameWidth := 0
	for _, s := range spans {
		nameWidth = max(nameWidth, text.Width(s.name))
	}
	const began = "01-02 15:04:05"
	room := p.screen.Width - len(indent) - across([]int{nameWidth, len(began), len("unfinished")})
	cells := max(narrowestBar, min(widestBar, room))
	cellAt := func(at time.Time) int {
		return int(float64(cells) * float64(at.Sub(start)) / float64(max(end.Sub(start), 1)))
	}
	t := table{columns: []string{"phase", "began (UTC)", "took", "when"}, whole: true}
	for _, s := range spans {
		from := min(cellAt(s.start), cells-1)
		to := max(cellAt(s.end), from+1) // the shortest phase still shows
		t.add(s.name, formatted(s.start, began), s.took(),
			strings.Repeat(".", from)+strings.Repeat("#", to-from)+strings.Repeat(".", cells-to))
	}
	p.table(t)
}
