package verify

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"github.com/keyberg/keyberg/internal/base/text"
	"github.com/keyberg/keyberg/internal/format/ags1"
	"github.com/keyberg/keyberg/internal/format/tablefile"
	"github.com/keyberg/keyberg/internal/lake"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/table/filetree"
)

// Orphans counts the files in a table's folders that its metadata does not name.
type Orphans struct {
	EncryptedFiles int   `json:"encrypted_files"`
	EncryptedBytes int64 `json:"encrypted_bytes"`
	PlaintextFiles int   `json:"plaintext_files"`
	PlaintextBytes int64 `json:"plaintext_bytes"`
}

// A search looks for orphans. It keeps nothing of a file that it does not report.
type search struct {
	*run
	storage lake.Storage
	// folders are spelled as the table does, and none is inside another.
	folders []string
	// named has the place of each file that the table names, as [lake.Storage.Locate] gives it.
	named map[string]bool
	neighbors
}

// findOrphans takes the tree of the chosen snapshots.
func (r *run) findOrphans(ctx context.Context, tree *filetree.Tree) {
	s := &search{run: r, storage: r.table.Storage(), named: map[string]bool{}}
	err := errors.Join(s.chooseFolders(), s.collectNames(ctx, tree))
	if err == nil {
		err = s.findNeighbors(ctx)
	}
	if err == nil {
		r.report.Orphans = new(Orphans)
		err = s.walk(ctx, func(entry lake.Entry) { s.check(ctx, entry) })
	}
	if err != nil {
		r.skip(table.File{Kind: table.Orphan, Path: r.table.Location()}, "the search for orphans: "+err.Error())
		return
	}
	found := r.report.Orphans
	r.note("Orphans: %d in plaintext (%s) and %d encrypted (%s). Encrypted ones are harmless.", found.PlaintextFiles,
		text.Size(found.PlaintextBytes), found.EncryptedFiles, text.Size(found.EncryptedBytes))
}

func (s *search) chooseFolders() error {
	location := strings.TrimRight(s.table.Location(), "/")
	if location == "" {
		return errors.New("the table has no location")
	}
	s.folders = []string{location}
	for _, folder := range []string{s.table.Properties()["write.data.path"], s.table.MetadataFolder()} {
		folder = strings.TrimRight(folder, "/")
		if folder == "" || slices.ContainsFunc(s.folders, func(other string) bool { return s.holds(other, folder) }) {
			continue
		}
		s.folders = slices.DeleteFunc(s.folders, func(other string) bool { return s.holds(folder, other) })
		s.folders = append(s.folders, folder)
	}
	return nil
}

// holds reports whether a path is a folder, or is inside it.
func (s *search) holds(folder, path string) bool {
	return strings.HasPrefix(s.storage.Locate(path)+"/", s.storage.Locate(folder)+"/")
}

// collectNames also reads the snapshots that were not chosen, since their files are no orphans.
func (s *search) collectNames(ctx context.Context, tree *filetree.Tree) error {
	chosen := map[int64]bool{}
	for _, snapshot := range s.Snapshots {
		chosen[snapshot.SnapshotID] = true
	}
	isChosen := func(snapshot icetable.Snapshot) bool { return chosen[snapshot.SnapshotID] }
	others := filetree.Take(ctx, s.table, slices.DeleteFunc(slices.Clone(s.table.Snapshots()), isChosen))
	name := func(path string) { s.named[s.storage.Locate(path)] = true }
	for _, n := range slices.Concat(tree.Files, others.Files) {
		if n.Err != nil {
			return fmt.Errorf("any file may belong to %w", n.Failed(n.Err))
		}
		// An entry of a deleted file keeps nothing alive.
		if n.Live {
			name(n.Path)
		}
	}
	for statistics := range s.table.Statistics() {
		name(statistics.StatisticsPath)
	}
	for statistics := range s.table.PartitionStatistics() {
		name(statistics.StatisticsPath)
	}
	name(s.table.Path)
	return nil
}

// walk calls visit, in many goroutines, for each file in the folders that is not named and not empty.
// An empty one marks a folder or a job's success, or is still being written.
func (s *search) walk(ctx context.Context, visit func(lake.Entry)) error {
	entries := make(chan lake.Entry)
	var group sync.WaitGroup
	for range s.Parallel {
		group.Go(func() {
			for entry := range entries {
				visit(entry)
			}
		})
	}
	defer group.Wait()
	defer close(entries)
	missing := 0
	for _, folder := range s.folders {
		for entry, err := range s.storage.Walk(ctx, folder) {
			switch {
			case errors.Is(err, fs.ErrNotExist):
				missing++
			case err != nil:
				return err
			case entry.Size > 0 && !s.named[s.storage.Locate(entry.Path)]:
				entries <- entry
			}
		}
	}
	if missing == len(s.folders) {
		return errors.New("the table's folder is not in storage; if it was copied or moved, give --relocate")
	}
	return ctx.Err()
}

var (
	metadataName = regexp.MustCompile(`\.metadata\.json(\.gz)?$`)
	// These are a Hadoop catalog's, the second while it commits.
	versionHintName = regexp.MustCompile(`/version-hint\.text$|-version-hint\.temp$`)
)

const (
	// maxVersionHint leaves room for a number.
	maxVersionHint = 16
	checksumMagic  = "crc\x00"
)

func (s *search) check(ctx context.Context, entry lake.Entry) {
	isMetadata := metadataName.MatchString(entry.Path)
	switch {
	case !s.Shard.has(entry.Path), s.isNeighbors(entry.Path):
		return
	case isMetadata && s.table.MetadataKEK == "":
		// It shows no more than the current one does.
		return
	case versionHintName.MatchString(entry.Path) && entry.Size <= maxVersionHint:
		return
	}
	f := table.File{Kind: table.Orphan, Path: entry.Path}
	start, err := s.readStart(ctx, entry.Path)
	name := path.Base(entry.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist), ctx.Err() != nil:
		// A file may go while the table is being written, and a stopped run is reported once.
	case err != nil:
		s.skip(f, err.Error())
	case start == "", strings.HasPrefix(name, ".") && strings.HasSuffix(name, ".crc") && begins(start, checksumMagic):
	case isMetadata && begins(start, string(tablefile.Metadata)):
	case begins(start, ags1.Magic, table.ParquetMagic, string(tablefile.Auxiliary), string(tablefile.Metadata)):
		s.mu.Lock()
		defer s.mu.Unlock()
		s.report.Orphans.EncryptedFiles++
		s.report.Orphans.EncryptedBytes += entry.Size
	case s.sharedWith != "":
		s.skip(f, "it is not encrypted, but may belong to the table of "+s.sharedWith+", which shares the folder")
	case isMetadata:
		s.add(Finding{table.Plaintext, table.MetadataFile, entry.Path,
			"it is another version of the table's encrypted metadata.json, in plaintext", adviceForOldMetadata})
	default:
		s.find(f, table.Plaintext,
			"it is not encrypted, and the table does not name it; it has %s, and was written at %s",
			text.Size(entry.Size), entry.Modified.UTC().Format(time.RFC3339))
		s.mu.Lock()
		defer s.mu.Unlock()
		s.report.Orphans.PlaintextFiles++
		s.report.Orphans.PlaintextBytes += entry.Size
	}
}

// readStart returns enough of a file to tell its format.
func (s *search) readStart(ctx context.Context, path string) (string, error) {
	object, err := s.storage.Open(ctx, path)
	if err != nil {
		return "", err
	}
	defer object.Close()
	start := make([]byte, min(int64(tablefile.MagicSize), object.Size()))
	err = table.ReadFull(object, start, 0)
	return string(start), err
}

func begins(start string, magics ...string) bool {
	return slices.ContainsFunc(magics, func(magic string) bool { return strings.HasPrefix(start, magic) })
}
