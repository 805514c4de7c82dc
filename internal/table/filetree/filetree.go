// Package filetree lists the files of a table's snapshots, each once. It reads,
// and so authenticates, the manifest lists and manifests, and opens nothing else.
package filetree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/keyberg/keyberg/internal/table"
)

// readers bounds how many manifests are in memory.
const readers = 4

// A Node is a file in the hierarchy.
type Node struct {
	table.File
	// Below are the live files that a manifest list or a manifest names.
	Below []*Node
	// Err is why Below is not complete.
	Err error
	// Live is false for a file that only entries of deleted files name. It may be gone.
	Live bool
	// ExposedBy is a file that anyone can read, and that holds this one's key.
	ExposedBy *Node
	// HasHeader is set by whoever finds that a statistics file is encrypted. Its key is in the file.
	HasHeader bool

	row iceberg.ManifestFile
}

// IsLeaf reports whether n names no other files, and so has not been read.
func (n *Node) IsLeaf() bool { return n.Kind != table.ManifestList && n.Kind != table.ManifestFile }

// A Tree has the files of some snapshots.
type Tree struct {
	// Lists has each snapshot's manifest list, in the order of the snapshots.
	Lists []*Node
	// Files has every node.
	Files []*Node

	// mu guards Files, known, and each node's Live and ExposedBy.
	mu    sync.Mutex
	known map[identity]*Node
}

// Entries that disagree about a file are kept apart, so that each is checked.
type identity struct {
	kind         table.Kind
	path, format string
	size, length int64
	key          [sha256.Size]byte
}

// Take goes on past what it cannot read, and leaves the reason in [Node.Err].
func Take(ctx context.Context, t *table.Table, snapshots []icetable.Snapshot) *Tree {
	tree := &Tree{known: map[identity]*Node{}}
	for i := range snapshots {
		f, err := t.ManifestList(ctx, &snapshots[i])
		tree.Lists = append(tree.Lists, &Node{File: f, Err: err, Live: true})
	}
	tree.Files = slices.Clone(tree.Lists)
	Each(tree.Lists, readers, func(list *Node) { tree.readList(ctx, t, list) })
	// Only now is it known which manifests' keys are exposed.
	manifests := slices.Clone(tree.Files[len(tree.Lists):])
	Each(manifests, readers, func(manifest *Node) { tree.readManifest(ctx, t, manifest) })

	chosen := map[int64]bool{}
	for _, snapshot := range snapshots {
		chosen[snapshot.SnapshotID] = true
	}
	addStatistics := func(snapshot int64, path string, size int64) {
		if chosen[snapshot] || t.SnapshotByID(snapshot) == nil && len(snapshots) == len(t.Snapshots()) {
			tree.add(nil, table.File{Kind: table.Statistics, Path: path, Size: size}, true, nil)
		}
	}
	for s := range t.Statistics() {
		addStatistics(s.SnapshotID, s.StatisticsPath, s.FileSizeInBytes)
	}
	for s := range t.PartitionStatistics() {
		addStatistics(s.SnapshotID, s.StatisticsPath, s.FileSizeInBytes)
	}
	tree.known = nil
	return tree
}

func (tree *Tree) readList(ctx context.Context, t *table.Table, list *Node) {
	if list.Err = cmp.Or(list.Err, ctx.Err()); list.Err != nil {
		return
	}
	var manifests []table.Manifest
	manifests, list.Err = t.Manifests(ctx, list.File)
	for _, m := range manifests {
		tree.add(list, m.File, true, m.Row)
	}
}

func (tree *Tree) readManifest(ctx context.Context, t *table.Table, manifest *Node) {
	if manifest.Err = ctx.Err(); manifest.Err != nil {
		return
	}
	var entries []table.Entry
	entries, manifest.Err = t.Entries(ctx, table.Manifest{File: manifest.File, Row: manifest.row})
	for _, entry := range entries {
		tree.add(manifest, entry.File, entry.Row.Status() != iceberg.EntryStatusDELETED, nil)
	}
}

func (tree *Tree) add(above *Node, f table.File, live bool, row iceberg.ManifestFile) {
	id := identity{kind: f.Kind, path: f.Path, format: f.Format, size: f.Size}
	if f.Key != nil {
		key := f.Key.Bytes.Reveal()
		id.length = f.Key.Length
		id.key = sha256.Sum256(slices.Concat([]byte{byte(len(key))}, key, f.Key.AADPrefix))
	}
	tree.mu.Lock()
	defer tree.mu.Unlock()
	n := tree.known[id]
	if n == nil {
		n = &Node{File: f, row: row}
		tree.known[id] = n
		tree.Files = append(tree.Files, n)
	}
	n.Live = n.Live || live
	if above == nil {
		return
	}
	if live {
		above.Below = append(above.Below, n)
	}
	// Of several, the first by name, so that a report is the same each time.
	exposed := f.Key != nil && (above.Key == nil || above.ExposedBy != nil)
	if exposed && (n.ExposedBy == nil || above.Path < n.ExposedBy.Path) {
		n.ExposedBy = above
	}
}

// Each calls work for every item, in at most that many goroutines.
func Each[T any](items []T, goroutines int, work func(T)) {
	var next atomic.Int64
	var group sync.WaitGroup
	for range min(goroutines, len(items)) {
		group.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(items)); i = next.Add(1) - 1 {
				work(items[i])
			}
		})
	}
	group.Wait()
}
