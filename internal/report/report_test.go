package report

import (
	"bytes"
	"encoding/json"
	"html"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldmarkhtml "github.com/yuin/goldmark/renderer/html"

	"rotator/internal/text"
)

func printed(t *testing.T, format Format, document Document) string {
	t.Helper()
	var output bytes.Buffer
	if err := Write(&output, format, document); err != nil {
		t.Fatal(err)
	}
	return output.String()
}

func TestAThousandNodesFitATerminalAndAComment(t *testing.T) {
	for kind, document := range samples(1000, asIs) {
		table := printed(t, Table, document)
		for line := range strings.Lines(table) {
			if text.Width(line) > 80 {
				t.Errorf("%s: too wide: %s", kind, line)
			}
		}
		if lines := strings.Count(table, "\n"); lines > 140 {
			t.Errorf("%s: %d lines", kind, lines)
		}
		if size := len(printed(t, Markdown, document)); size > 65536 {
			t.Errorf("%s: %d bytes of Markdown are more than GitHub allows a comment", kind, size)
		}
	}
}

func TestTheAuditRecordNamesEveryMachine(t *testing.T) {
	status := samples(1000, asIs)["status"].(Status)
	record := printed(t, Markdown, status)
	wanted := []string{"ops@host", "--force-pods", keyID, "ci/token-999", "1. stage (earlier) :done, p1, 2027-03-01 12:00:00, 3600s"}
	for _, replacement := range status.Replaced {
		wanted = append(wanted, replacement.Instance)
	}
	for _, want := range wanted {
		if !strings.Contains(record, want) {
			t.Fatalf("no %q in\n%s", want, record)
		}
	}
}

func TestOneAcceptedAmongAThousandStandsOut(t *testing.T) {
	proof := samples(1000, asIs)["proof"].(Proof)
	proof.Checks[777].Old = Accepted
	for _, format := range []Format{Table, Markdown} {
		output := strings.Join(strings.Fields(printed(t, format, proof)), " ")
		for _, want := range []string{"ACCEPTED", proof.Checks[777].Verifier, "(1) none is published", "999 of 1001 checks passed", "In 1 an old credential STILL WORKS", "1 could not be made"} {
			if !strings.Contains(output, want) {
				t.Errorf("no %q in %s", want, output)
			}
		}
	}
}

var awkwardNames = []string{
	"\x1b[31mred\x07\u009b2J\u202e", "one\r\n# two", "<img src=x>", "</details><!--", "[a](http://example.com) ![b](c)",
	"*a* **b** _c_ ~~d~~", "a|b", `a\|b\`, "`a", "a` <b>x</b> ``c", "`a b` <i>", "```", "@octocat #12 GH-12 :smile: $x$",
	"www.example.com https://example.com a@example.com", "&lt;", "1. a", "- a", "> a", "---", "    a",
	":crit, x, 2020-01-01, 1d\nclick p1 href \"x\"", "%%{init: {}}%%",
}

func TestNamesCannotMoveTheCursor(t *testing.T) {
	for _, name := range awkwardNames {
		for kind, document := range samples(5, func(s string) string { return name + s }) {
			for _, format := range []Format{Table, JSON, Markdown} {
				if output := printed(t, format, document); strings.ContainsAny(output, "\x1b\x07\r\u009b\u202e") {
					t.Errorf("%s as %s passes on %q", kind, format, name)
				}
			}
		}
	}
}

var (
	codeSpan  = regexp.MustCompile(`(?s)<code>(.*?)</code>`)
	tag       = regexp.MustCompile(`<[^>]*>`)
	chart     = regexp.MustCompile(`(?s)<pre><code class="language-mermaid">(.*?)</code></pre>`)
	chartTask = regexp.MustCompile(`^  \d+\. [\w ()-]+ :(done|active), p\d+, [\d: -]+, \d+s$`)
)

func rendered(t *testing.T, document Document) string {
	var page bytes.Buffer
	renderer := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(goldmarkhtml.WithUnsafe()))
	if err := renderer.Convert([]byte(printed(t, Markdown, document)), &page); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

// The judge is a Markdown parser: whatever the names, it must find the same elements.
func TestNamesStayTextInMarkdown(t *testing.T) {
	elements := func(page string) []string { return tag.FindAllString(codeSpan.ReplaceAllString(page, ""), -1) }
	ordinary := map[string][]string{}
	for kind, document := range samples(5, asIs) {
		ordinary[kind] = elements(rendered(t, document))
	}
	for _, name := range awkwardNames {
		for kind, document := range samples(5, func(s string) string { return name + " " + s }) {
			page := rendered(t, document)
			if !slices.Equal(elements(page), ordinary[kind]) {
				t.Errorf("%q changes the structure of the %s:\n%s", name, kind, page)
			}
			if prose := tag.ReplaceAllString(codeSpan.ReplaceAllString(chart.ReplaceAllString(page, ""), ""), ""); strings.ContainsAny(prose, "@#$") || strings.Contains(prose, ":smile:") || strings.Contains(prose, "GH-12") {
				t.Errorf("GitHub would act on %q in the %s:\n%s", name, kind, prose)
			}
			if read := html.UnescapeString(tag.ReplaceAllString(page, "")); !strings.Contains(name, "`a b`") && !strings.Contains(read, strings.TrimSpace(text.Plain(name))) {
				t.Errorf("%q cannot be read in the %s:\n%s", name, kind, read)
			}
			if kind == "status" {
				for _, task := range strings.Split(strings.TrimSpace(chart.FindStringSubmatch(page)[1]), "\n")[4:] {
					if !chartTask.MatchString(task) {
						t.Errorf("%q makes the chart's line %q", name, task)
					}
				}
			}
		}
	}
}

// closedSchema is the published schema, made to refuse a field that it does not describe.
func closedSchema(t *testing.T) *jsonschema.Schema {
	published, err := os.ReadFile("../../docs/report.v1.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	closed, err := jsonschema.UnmarshalJSON(strings.NewReader(strings.ReplaceAll(string(published), `"type": "object",`, `"type": "object", "additionalProperties": false,`)))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	if err := compiler.AddResource("report.json", closed); err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("report.json")
}

func TestJSONFollowsTheSchema(t *testing.T) {
	schema := closedSchema(t)
	validate := func(encoded string) error {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(encoded))
		if err != nil {
			return err
		}
		return schema.Validate(value)
	}
	bare := []Document{
		Plan{Header: Header{Version, "plan", "c"}, Strategy: "graceful"}, Status{Header: Header{Version, "status", "c"}, State: NeverRotated},
		Proof{Header: Header{Version, "proof", "c"}}, Inspection{Header: Header{Version, "inspection", "c"}},
	}
	for _, document := range slices.AppendSeq(bare, maps.Values(samples(2, asIs))) {
		encoded := printed(t, JSON, document)
		if err := validate(encoded); err != nil {
			t.Errorf("%T: %v", document, err)
		}
		if validate(strings.Replace(encoded, `"cluster"`, `"extra": 1, "cluster"`, 1)) == nil {
			t.Errorf("%T: the schema was not closed", document)
		}
		printed(t, Table, document)
		printed(t, Markdown, document)
	}
}

func TestJSONKeepsNamesExact(t *testing.T) {
	for _, name := range awkwardNames {
		var proof Proof
		if err := json.Unmarshal([]byte(printed(t, JSON, Proof{RotationID: name})), &proof); err != nil || proof.RotationID != name {
			t.Errorf("%q came back as %q, %v", name, proof.RotationID, err)
		}
	}
}

func TestAPlanEndsWithTheNextStep(t *testing.T) {
	plan := samples(1, asIs)["plan"].(Plan)
	ends := func(want string) {
		t.Helper()
		if output := printed(t, Table, plan); !strings.HasSuffix(output, want+"\n") {
			t.Errorf("want %q at the end of\n%s", want, output)
		}
	}
	ends("until what blocks it is mended.")
	plan.Findings = nil
	ends("add: --plan-id 0123456789ab --yes")
	plan.RotationID = ""
	ends("--yes")
	if !strings.Contains(printed(t, Table, plan), "add: --id NAME") {
		t.Error("a rotation without a name is not asked for one")
	}
	plan.Phases = plan.Phases[:1]
	ends("nothing left to do.")
}
