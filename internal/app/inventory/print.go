package inventory

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/keyberg/keyberg/internal/base/text"
)

// A Grid writes tables as they come, with one row for each key-encryption key. It cannot
// know its widths beforehand, so a column widens from the row that needs it.
type Grid struct {
	Out io.Writer
	// WithVerdicts adds that column.
	WithVerdicts bool

	widths []int
}

// Add writes a table, and the header before the first.
func (g *Grid) Add(t Table) error {
	var out strings.Builder
	if g.widths == nil {
		g.widths = []int{24, len(MetadataEncrypted), 12, 12, 7, 16, 0}
		g.row(&out, "TABLE", "STATE", "KEY-ID", "PROVIDER", "VERSION", "FINGERPRINT", "VERDICT")
	}
	if len(t.KEKs) == 0 {
		g.row(&out, cell(t.Name), string(t.State), cell(t.KeyID), "-", "-", "-", string(t.Verdict))
	}
	for _, kek := range t.KEKs {
		provider := cell(kek.Provider)
		if kek.Previous {
			provider += "(previous)"
		}
		version := "unknown"
		if kek.Version > 0 {
			version = strconv.Itoa(kek.Version)
		}
		g.row(&out, cell(t.Name), string(t.State), cell(kek.KeyID), provider, version, kek.Fingerprint,
			string(t.Verdict))
		note(&out, kek.Error)
	}
	note(&out, cmp.Or(t.Error, t.Reason))
	_, err := io.WriteString(g.Out, out.String())
	return err
}

func (g *Grid) row(out *strings.Builder, cells ...string) {
	if !g.WithVerdicts {
		cells = cells[:len(cells)-1]
	}
	last := len(cells) - 1
	for i, cell := range cells[:last] {
		g.widths[i] = max(g.widths[i], min(utf8.RuneCountInString(cell), 64))
		fmt.Fprintf(out, "%-*s  ", g.widths[i], cell)
	}
	fmt.Fprintln(out, cells[last])
}

// cell quotes a user's text if it could steer a terminal, or pass for other cells.
func cell(value string) string {
	switch {
	case value == "":
		return "-"
	case value == "-" || strings.ContainsAny(value, ` "`):
		return strconv.Quote(value)
	}
	return text.Printable(value)
}

func note(out *strings.Builder, message string) {
	if message != "" {
		fmt.Fprintf(out, "    %s\n", text.Escape(message))
	}
}

// Lines returns the summary for people.
func (s Summary) Lines() (lines []string) {
	var counts []string
	for _, state := range slices.Sorted(maps.Keys(s.States)) {
		counts = append(counts, fmt.Sprintf("%d %s", s.States[state], state))
	}
	if len(counts) > 0 || s.Error == "" {
		lines = append(lines, "Tables: "+cmp.Or(strings.Join(counts, ", "), "none")+".")
	}
	for _, tables := range s.Shared {
		lines = append(lines, "These tables share a key: "+text.Escape(strings.Join(tables, ", "))+".")
	}
	if len(s.Shared) > 0 {
		lines = append(lines, "Each withholds it from whoever is restricted there. "+
			"For a copy, run: keyberg index dismiss TABLE")
	}
	if s.Error != "" {
		lines = append(lines, "Error: "+text.Escape(s.Error))
	}
	if s.Question == nil {
		if s.Result == Incomplete {
			lines = append(lines, "The inventory is incomplete.")
		}
		return lines
	}
	doomed := fmt.Sprintf("a previous provider of key %q", s.Question.KeyID)
	if s.Question.MinVersion > 1 {
		doomed += fmt.Sprintf(", or a version below %d", s.Question.MinVersion)
	}
	tally := fmt.Sprintf("blocks: %d, unknown: %d, ready: %d",
		s.Verdicts[Blocks], s.Verdicts[Unknown], s.Verdicts[Ready])
	switch s.Result {
	case Needed:
		return append(lines, fmt.Sprintf("Destroy nothing: tables need %s (%s).", doomed, tally),
			"Run rewrap_keys on them, and ask again.")
	case Incomplete:
		return append(lines, fmt.Sprintf("Destroy nothing: cannot tell whether a table needs %s (%s).", doomed, tally))
	}
	return append(lines, fmt.Sprintf("No table of this catalog needs %s (%s).", doomed, tally),
		"Other catalogs, backups, old metadata.json files and sealed files were not looked at.")
}
