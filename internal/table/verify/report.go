package verify

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/keyberg/keyberg/internal/base/text"
	"github.com/keyberg/keyberg/internal/table"
)

// A Result sums up a report. These names never change.
type Result string

// The results. A table with faults is Faulty even if some of it went unchecked.
const (
	Sound      Result = "sound"
	Faulty     Result = "faulty"
	Incomplete Result = "incomplete"
)

// A Report is what a check found. Its JSON only ever gains fields.
type Report struct {
	Result    Result `json:"result"`
	Metadata  string `json:"metadata"`
	Shard     string `json:"shard,omitempty"`
	Snapshots int    `json:"snapshots"`
	// Files counts those that were looked at, without metadata.json.
	Files              int   `json:"files"`
	AuthenticatedFiles int   `json:"authenticated_files"`
	AuthenticatedBytes int64 `json:"authenticated_bytes"`
	// AuthenticatedStatistics are among AuthenticatedFiles.
	AuthenticatedStatistics int `json:"authenticated_statistics"`
	// MetadataEncrypted says that metadata.json is encrypted, and has been authenticated.
	MetadataEncrypted bool `json:"metadata_encrypted"`
	// Orphans is nil unless they were searched for.
	Orphans *Orphans `json:"orphans,omitempty"`

	Findings  []Finding   `json:"findings"`
	Unchecked []Unchecked `json:"unchecked"`
	Notes     []string    `json:"notes"`
}

// A Finding is something that is wrong with a file.
type Finding struct {
	Problem table.Problem `json:"problem"`
	Kind    table.Kind    `json:"kind"`
	File    string        `json:"file"`
	Detail  string        `json:"detail"`
	Advice  string        `json:"advice"`
}

// An Unchecked is a file that could not be checked, or whose list of files could not be read.
type Unchecked struct {
	Kind   table.Kind `json:"kind"`
	File   string     `json:"file"`
	Detail string     `json:"detail"`
}

// Unopened is the report on a table that could not be opened at all.
func Unopened(name string, shard Shard, err error) *Report {
	r := &Report{Metadata: name, Shard: shard.String()}
	fault, isFault := errors.AsType[*table.Fault](err)
	if !isFault {
		r.Unchecked = []Unchecked{{table.MetadataFile, name, err.Error()}}
		return r.finish()
	}
	r.Metadata = fault.Path
	r.Unchecked = []Unchecked{{fault.Kind, fault.Path, "the files that it names, because " + fault.Detail}}
	if shard.Index == 0 {
		r.Findings = []Finding{{fault.Problem, fault.Kind, fault.Path, fault.Detail, adviceForUnopened(fault.Problem)}}
	}
	return r.finish()
}

func newFinding(f table.File, problem table.Problem, detail string) Finding {
	return Finding{problem, f.Kind, f.Path, detail, adviceFor(problem, f.Kind)}
}

func (r *run) find(f table.File, problem table.Problem, format string, args ...any) {
	r.add(newFinding(f, problem, fmt.Sprintf(format, args...)))
}

func (r *run) add(finding Finding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Findings = append(r.report.Findings, finding)
}

func (r *run) skip(f table.File, detail string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Unchecked = append(r.report.Unchecked, Unchecked{f.Kind, f.Path, detail})
}

func (r *run) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Notes = append(r.report.Notes, fmt.Sprintf(format, args...))
}

// reason is err without the name of its file.
func reason(f table.File, err error) string {
	return strings.TrimPrefix(err.Error(), fmt.Sprintf("%s %q: ", f.Kind, f.Path))
}

// finish puts a report in order, with each problem of a file once.
func (r *Report) finish() *Report {
	slices.SortFunc(r.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Problem, b.Problem), cmp.Compare(a.Advice, b.Advice),
			cmp.Compare(a.File, b.File), cmp.Compare(a.Detail, b.Detail))
	})
	same := func(a, b Finding) bool { return a.Problem == b.Problem && a.File == b.File }
	r.Findings = append([]Finding{}, slices.CompactFunc(r.Findings, same)...)
	slices.SortFunc(r.Unchecked, func(a, b Unchecked) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Detail, b.Detail))
	})
	r.Unchecked = append([]Unchecked{}, slices.Compact(r.Unchecked)...)
	r.Notes = append([]string{}, r.Notes...)
	switch {
	case len(r.Findings) > 0:
		r.Result = Faulty
	case len(r.Unchecked) > 0:
		r.Result = Incomplete
	default:
		r.Result = Sound
	}
	return r
}

// WriteText writes the report for people, with its result last.
func (r *Report) WriteText(w io.Writer) error {
	out := bufio.NewWriter(w)
	for i, f := range r.Findings {
		fmt.Fprintf(out, "%s: %s %s\n    %s\n", f.Problem, f.Kind, text.Printable(f.File), text.Printable(f.Detail))
		if i+1 == len(r.Findings) || r.Findings[i+1].Advice != f.Advice {
			fmt.Fprintf(out, "what to do: %s\n\n", text.Printable(f.Advice))
		}
	}
	for _, u := range r.Unchecked {
		fmt.Fprintf(out, "unchecked: %s %s\n    %s\n", u.Kind, text.Printable(u.File), text.Printable(u.Detail))
	}
	for _, note := range r.Notes {
		fmt.Fprintf(out, "note: %s\n", text.Printable(note))
	}
	fmt.Fprintf(out, "%s: %s, %d unchecked; authenticated %d of %s (%s) in %s",
		r.Result, text.Count(len(r.Findings), "finding"), len(r.Unchecked), r.AuthenticatedFiles,
		text.Count(r.Files, "file"), text.Size(r.AuthenticatedBytes),
		text.Count(r.Snapshots, "snapshot"))
	if r.Shard != "" {
		fmt.Fprintf(out, ", as shard %s", r.Shard)
	}
	fmt.Fprintln(out)
	return out.Flush()
}
