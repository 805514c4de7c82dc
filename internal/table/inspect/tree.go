package inspect

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/keyberg/keyberg/internal/base/text"
)

type branch struct {
	label string
	below []branch
}

// WriteText draws the report as a tree.
func (r *Report) WriteText(w io.Writer) error {
	safe := text.Printable
	root := branch{label: fmt.Sprintf("table %s, format version %d", safe(r.Location), r.FormatVersion)}
	if r.MetadataEncrypted {
		root.label += ", with encrypted metadata"
	}
	master := branch{label: "master key " + safe(r.MasterKey)}
	if r.MasterKey == "" {
		master.label = "no master key"
	}
	for _, k := range r.KEKs {
		label := k.label(r.MasterKey)
		if slices.Contains(r.UnusedKeys, k.ID) {
			label += ", unused"
		}
		master.below = append(master.below, branch{label, snapshotBranches(k.Snapshots)})
	}
	root.below = append(root.below, master)
	if len(r.Others) > 0 {
		root.below = append(root.below, branch{"under no key-encryption key", snapshotBranches(r.Others)})
	}
	if len(r.Files) > 0 {
		root.below = append(root.below, branch{"files of all snapshots", counts(r.Files, len(r.Unread) == 0)})
	}
	if len(r.UnusedKeys) > 0 {
		unused := text.Count(len(r.UnusedKeys), "key")
		root.below = append(root.below, branch{label: unused + " that no snapshot uses"})
	}
	out := bufio.NewWriter(w)
	root.draw(out, "")
	for _, why := range r.Unread {
		fmt.Fprintf(out, "not read: %s\n", safe(why))
	}
	return out.Flush()
}

func (k KEK) label(master string) string {
	label := "key-encryption key " + text.Printable(k.ID)
	if k.AgeDays == nil {
		label += ", of unknown age"
	} else {
		label += fmt.Sprintf(", made %s, %s old", k.Created.Format(time.DateOnly), text.Count(*k.AgeDays, "day"))
	}
	if k.MasterKey != master {
		label += fmt.Sprintf(", under another master key, %q", k.MasterKey)
	}
	if k.MasterKeyVersion != "" {
		label += ", needs master key version " + k.MasterKeyVersion
	}
	return label
}

func snapshotBranches(snapshots []Snapshot) (branches []branch) {
	for _, s := range snapshots {
		label := fmt.Sprintf("snapshot %d, %s", s.ID, s.Created.Format(time.RFC3339))
		if s.Current {
			label += ", current"
		}
		if s.KeyID != "" {
			label += ", key " + text.Printable(s.KeyID)
		}
		branches = append(branches, branch{label, counts(s.Files, s.Complete)})
	}
	return branches
}

func counts(tallies []Tally, complete bool) (branches []branch) {
	for _, t := range tallies {
		var parts []string
		if t.EncryptedFiles > 0 {
			parts = append(parts, fmt.Sprintf("%d encrypted (%s)", t.EncryptedFiles, text.Size(t.EncryptedBytes)))
		}
		if t.KeylessFiles > 0 {
			parts = append(parts, fmt.Sprintf("%d WITHOUT A KEY (%s)", t.KeylessFiles, text.Size(t.KeylessBytes)))
		}
		branches = append(branches, branch{label: fmt.Sprintf("%s: %s", t.Kind, strings.Join(parts, ", "))})
	}
	if !complete {
		branches = append(branches, branch{label: "files that could not be listed"})
	}
	return branches
}

func (b branch) draw(w *bufio.Writer, indent string) {
	fmt.Fprintln(w, b.label)
	for i, below := range b.below {
		fork, stem := "├─ ", "│  "
		if i == len(b.below)-1 {
			fork, stem = "└─ ", "   "
		}
		fmt.Fprint(w, indent, fork)
		below.draw(w, indent+stem)
	}
}
