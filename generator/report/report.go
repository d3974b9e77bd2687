// Package report writes shardgen's results for people and for programs.
// Only [Manifests] shows a password inside a URL.
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	yaml "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/redact"
	"github.com/flux-shardgen/shardgen/generator/report/terminal"
)

// Format is a value of --output.
type Format string

// The formats. Each command offers some of them.
const (
	Text     Format = "text"
	JSON     Format = "json"
	YAML     Format = "yaml"
	Markdown Format = "markdown"
	GitHub   Format = "github"
)

// Manifests writes objects as a YAML stream or, for JSON, as one v1 List.
func Manifests(w io.Writer, format Format, objects []runtime.Object) error {
	items := make([]*manifest.Object, len(objects))
	for i, o := range objects {
		items[i] = manifest.ToObject(o)
	}
	if format == JSON {
		return encodeJSON(w, struct {
			APIVersion string             `json:"apiVersion"`
			Kind       string             `json:"kind"`
			Items      []*manifest.Object `json:"items"`
		}{"v1", "List", items})
	}
	var out bytes.Buffer
	for _, item := range items {
		text, err := yaml.Marshal(item.Object) // as sigs.k8s.io/yaml would, without its detour through JSON
		if err != nil {
			return err
		}
		out.WriteString("---\n")
		out.Write(text)
	}
	_, err := out.WriteTo(w)
	return err
}

// Redacting returns a writer that masks the passwords in URLs. Each write must
// hold whole lines.
func Redacting(w io.Writer) io.Writer { return redacting{w} }

type redacting struct{ io.Writer }

func (r redacting) Write(p []byte) (int, error) {
	if _, err := io.WriteString(r.Writer, redact.Passwords(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

func encodeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func writeJSON(w io.Writer, value any) error { return encodeJSON(Redacting(w), value) }

// page gathers a report, so that it is redacted and written whole.
type page struct{ strings.Builder }

// safe is text that may hold line breaks and colours, since this package put them there.
type safe string

// line flattens each string among args, so that no input can add a line or a terminal escape.
func (p *page) line(format string, args ...any) {
	for i, arg := range args {
		if text, isText := arg.(string); isText {
			args[i] = terminal.Flat(text)
		}
	}
	fmt.Fprintf(p, format+"\n", args...)
}

func (p *page) flush(w io.Writer) error {
	_, err := io.WriteString(Redacting(w), p.String())
	return err
}

// longList is how many items of a list the text formats show.
const longList = 5

// list writes the first few items, and counts the rest.
func (p *page) list(indent string, items []string) {
	shown := items
	if len(items) > longList+1 {
		shown = items[:longList]
	}
	for _, item := range shown {
		p.line("%s", safe(terminal.Inert(indent+terminal.Flat(item))))
	}
	if len(items) > len(shown) {
		p.line("%s... and %d more; -o json lists them all", indent, len(items)-len(shown))
	}
}

// table starts columns, which reach the page when they are flushed.
func (p *page) table(header string) *tabwriter.Writer {
	table := tabwriter.NewWriter(p, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, header)
	return table
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
