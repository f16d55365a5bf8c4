package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"rotator/internal/text"
	"rotator/internal/words"
)

// markdownRows keeps a report within the size of a pull request's comment.
const markdownRows = 50

// markdownPage lays a document out as GitHub Flavored Markdown.
type markdownPage struct{ strings.Builder }

func (p *markdownPage) block(lines ...string) { p.WriteString(strings.Join(lines, "\n") + "\n\n") }

func (p *markdownPage) title(title string)     { p.block("## " + inert(title)) }
func (p *markdownPage) heading(heading string) { p.block("### " + inert(heading)) }

func (p *markdownPage) paragraph(tone text.Tone, paragraph string) {
	p.block(when(tone == text.Bad || tone == text.Caution, "> ") + inert(paragraph))
}

func (p *markdownPage) facts(facts []fact) {
	facts = slices.DeleteFunc(facts, func(f fact) bool { return f.value == "" })
	p.block(words.Map(facts, func(f fact) string { return "- **" + f.label + ":** " + inert(f.value) })...)
}

func (p *markdownPage) list(items []string) {
	p.block(words.Map(items, func(item string) string { return "- " + inert(item) })...)
}

func (p *markdownPage) finding(finding Finding) {
	label := "**Warning:** "
	if finding.Blocks {
		label = "**Blocks:** "
	}
	p.block(label + inert(strings.ReplaceAll(finding.Message, "\n", " ")))
	p.table(subjectTable("name", finding.Subjects))
	if finding.Hint != "" {
		p.block("Hint: " + inert(finding.Hint))
	}
	if finding.Code != "" {
		p.block("Code: " + inert(finding.codeAndPhase()))
	}
}

func (p *markdownPage) table(t table) {
	t, note := t.trimmed(markdownRows)
	if len(t.columns) == 0 {
		return
	}
	line := func(cells []string) string {
		escaped := words.Map(cells, func(cell string) string { return strings.ReplaceAll(inert(cell), "|", `\|`) })
		return "| " + strings.Join(escaped, " | ") + " |"
	}
	header := words.Map(t.columns, func(column string) string { return strings.ToUpper(column[:1]) + column[1:] })
	p.block(append([]string{line(header), strings.Repeat("|---", len(header)) + "|"}, words.Map(t.rows, line)...)...)
	if note != "" {
		p.block(inert(note))
	}
}

func (p *markdownPage) appendix(summary string, t table) {
	p.block("<details><summary>" + label(summary) + "</summary>")
	p.table(t)
	p.block("</details>")
}

func (p *markdownPage) timeline(spans []span) {
	chart := []string{"```mermaid", "gantt", "  dateFormat YYYY-MM-DD HH:mm:ss", "  axisFormat %d %b %H:%M", "  todayMarker off"}
	t := table{columns: []string{"phase", "began", "took"}, whole: true}
	for i, s := range spans {
		state := either(s.unfinished, "active", "done")
		// The number keeps a name from being read as one of Mermaid's keywords.
		chart = append(chart, fmt.Sprintf("  %d. %s :%s, p%d, %s, %ds", i+1, label(s.name), state, i+1,
			formatted(s.start, time.DateTime), max(1, int(s.end.Sub(s.start).Seconds()))))
		t.add(s.name, moment(s.start), s.took())
	}
	p.block(append(chart, "```")...)
	p.table(t)
}

var (
	// A token is a command that a message quotes, or else one word.
	token     = regexp.MustCompile("`[a-z-][\\w ./=-]*[\\w]`[.,;:]?( |$)|[^ ]+ ?")
	quoted    = regexp.MustCompile("^`[a-z-][\\w ./=-]*[\\w]`[.,;:]?$")
	ordinary  = regexp.MustCompile(`^[("']*[\pL\pN][\pL\pN.,;'"()/%=+?-]*:?$|^\d\d:\d\d:\d\d$`)
	linkLike  = regexp.MustCompile(`(?i)www\.|\bgh-\d`)
	numbering = regexp.MustCompile(`^\d+[.)]$`)
	backticks = regexp.MustCompile("`+")
	notLabel  = regexp.MustCompile(`[^A-Za-z0-9 ()-]`)
)

// inert puts every word that is not plainly a word into a code span. Backslashes
// would not do: GitHub makes links, mentions and emoji of text after it has removed them.
func inert(s string) string {
	var safe []string
	for i, word := range token.FindAllString(text.Plain(s), -1) {
		word = strings.TrimSuffix(word, " ")
		startsAList := i == 0 && numbering.MatchString(word)
		harmless := ordinary.MatchString(word) && !linkLike.MatchString(word) && !startsAList
		if !harmless && !quoted.MatchString(word) {
			word = code(word)
		}
		safe = append(safe, word)
	}
	return strings.Join(safe, " ")
}

// code makes a code span, with more backticks around it than any run inside. Punctuation at its end stays outside.
func code(word string) string {
	if bare := strings.TrimRight(word, ".,;"); bare != "" && bare != word {
		return code(bare) + word[len(bare):]
	}
	fence, space := "`", ""
	for _, run := range backticks.FindAllString(word, -1) {
		fence, space = max(fence, run+"`"), " "
	}
	return fence + space + word + space + fence
}

// label is for Mermaid and HTML, which have no code spans.
func label(s string) string { return notLabel.ReplaceAllString(s, "_") }
