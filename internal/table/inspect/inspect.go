// Package inspect describes a table's key hierarchy: which key protects what.
//
// It reads metadata.json, the manifest lists and the manifests, and trusts what
// they say of other files, but for statistics. A [Report] has the ids of keys, and no field for a key.
package inspect

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"github.com/keyberg/keyberg/internal/format/envelope"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/table/filetree"
)

// A Report is a table's hierarchy. Its JSON only ever gains fields.
type Report struct {
	Metadata      string `json:"metadata"`
	SHA256        string `json:"metadata_sha256"`
	Location      string `json:"location"`
	FormatVersion int    `json:"format_version"`
	MasterKey     string `json:"master_key"`
	KEKs          []KEK  `json:"key_encryption_keys"`
	// MetadataEncrypted says whether metadata.json is.
	MetadataEncrypted bool `json:"metadata_encrypted"`
	// Others are the snapshots under no key-encryption key.
	Others []Snapshot `json:"other_snapshots"`
	// Files counts each file once, however many snapshots have it.
	Files []Tally `json:"files"`
	// UnusedKeys are the ids in encryption-keys that no snapshot, statistics file or metadata.json needs.
	UnusedKeys []string `json:"unused_keys"`
	// Unread says why the counts are incomplete.
	Unread []string `json:"unread"`
}

// A KEK is a key-encryption key.
type KEK struct {
	ID               string     `json:"id"`
	MasterKey        string     `json:"master_key"`
	MasterKeyVersion string     `json:"master_key_version,omitempty"`
	Created          time.Time  `json:"created,omitzero"`
	AgeDays          *int       `json:"age_days,omitempty"`
	Snapshots        []Snapshot `json:"snapshots"`
}

// A Snapshot has the files that are live in it.
type Snapshot struct {
	// ID is text in JSON, whose readers may keep only 53 bits of a number.
	ID      int64     `json:"id,string"`
	Created time.Time `json:"created"`
	Current bool      `json:"current"`
	// KeyID is that of the manifest list's key.
	KeyID    string  `json:"key_id,omitempty"`
	Files    []Tally `json:"files"`
	Complete bool    `json:"complete"`
}

// A Tally counts the files of a kind that the table has a key for, and the others.
type Tally struct {
	Kind           table.Kind `json:"kind"`
	EncryptedFiles int        `json:"encrypted_files"`
	EncryptedBytes int64      `json:"encrypted_bytes"`
	KeylessFiles   int        `json:"keyless_files"`
	KeylessBytes   int64      `json:"keyless_bytes"`
}

// Describe goes as far as it can. Without the daemon that is the keys and snapshots.
func Describe(ctx context.Context, t *table.Table) *Report {
	r := &Report{
		Metadata: t.Path, SHA256: hex.EncodeToString(t.Hash[:]), Location: t.Location(), FormatVersion: t.Version(),
		MasterKey: t.KeyID, KEKs: []KEK{}, Others: []Snapshot{}, UnusedKeys: []string{}, Unread: []string{},
		MetadataEncrypted: t.MetadataKEK != "",
	}
	oldestFirst := func(a, b icetable.Snapshot) int { return cmp.Compare(a.TimestampMs, b.TimestampMs) }
	snapshots := slices.SortedStableFunc(slices.Values(t.Snapshots()), oldestFirst)
	tree := filetree.Take(ctx, t, snapshots)
	used, under := map[string]bool{}, map[string][]Snapshot{}
	used[t.MetadataKEK] = true
	for _, n := range tree.Files {
		if n.Kind == table.Statistics {
			used[findKEK(ctx, t, n)] = true
		}
	}
	for key := range t.EncryptionKeys() {
		under[key.KeyID] = []Snapshot{}
	}
	current := t.CurrentSnapshot()
	counted := map[*filetree.Node]*filetree.Node{}
	for i, snapshot := range snapshots {
		list := tree.Lists[i]
		measure(ctx, t, list)
		listKey, kek := t.KeysOf(&snapshot)
		s := Snapshot{ID: snapshot.SnapshotID, Created: timeOf(snapshot.TimestampMs), KeyID: listKey}
		s.Current = current != nil && current.SnapshotID == s.ID
		s.Files, s.Complete = countBelow(list, counted)
		used[listKey], used[kek] = true, true
		if kek != "" && under[kek] != nil {
			under[kek] = append(under[kek], s)
		} else {
			r.Others = append(r.Others, s)
		}
	}
	for key := range t.EncryptionKeys() {
		if !used[key.KeyID] {
			r.UnusedKeys = append(r.UnusedKeys, key.KeyID)
		}
		if len(under[key.KeyID]) > 0 || key.EncryptedByID != nil && *key.EncryptedByID == t.KeyID {
			r.KEKs = append(r.KEKs, describeKEK(key, under[key.KeyID]))
		}
	}
	all := tallies{}
	for _, n := range tree.Files {
		all.add(n)
		if n.Err != nil {
			r.Unread = append(r.Unread, n.Err.Error())
		}
	}
	r.Files = all.inOrder()
	slices.SortStableFunc(r.KEKs, func(a, b KEK) int { return a.Created.Compare(b.Created) })
	slices.Sort(r.UnusedKeys)
	slices.Sort(r.Unread)
	r.Unread = slices.Compact(r.Unread)
	return r
}

// measure asks storage for the size of a plaintext manifest list, which nothing records.
func measure(ctx context.Context, t *table.Table, list *filetree.Node) {
	if list.Size > 0 || list.Err != nil {
		return
	}
	object, err := t.Open(ctx, list.File)
	if err != nil {
		list.Err = err
		return
	}
	list.Size = object.Size()
	list.Err = object.Close()
}

// findKEK reads the header of a statistics file, since the table does not say whether that is encrypted.
// It returns the id of the file's key-encryption key, or nothing.
func findKEK(ctx context.Context, t *table.Table, statistics *filetree.Node) string {
	header, err := t.HeaderOf(ctx, statistics.File)
	statistics.Err = err
	if header == nil {
		return ""
	}
	statistics.HasHeader = true
	return header.KEKID
}

func describeKEK(key icetable.EncryptionKey, snapshots []Snapshot) KEK {
	k := KEK{ID: key.KeyID, Snapshots: snapshots}
	if key.EncryptedByID != nil {
		k.MasterKey = *key.EncryptedByID
	}
	if ms, err := strconv.ParseInt(key.Properties[table.TimestampProperty], 10, 64); err == nil {
		k.Created = timeOf(ms)
	}
	if !k.Created.IsZero() {
		k.AgeDays = new(int(time.Since(k.Created) / (24 * time.Hour)))
	}
	if blob, err := base64.StdEncoding.DecodeString(key.EncryptedKeyMetadata); err == nil {
		k.MasterKeyVersion = masterKeyVersion(blob)
	}
	return k
}

// timeOf returns the zero time for one that JSON cannot hold.
func timeOf(ms int64) time.Time {
	if t := time.UnixMilli(ms).UTC(); ms >= 0 && t.Year() <= 9999 {
		return t
	}
	return time.Time{}
}

var vaultVersion = regexp.MustCompile(`^vault:v([0-9]{1,10}):`)

// masterKeyVersion returns nothing for a blob that does not show it.
func masterKeyVersion(blob []byte) string {
	if e, err := envelope.Parse(blob); err == nil {
		blob = e.WrappedBranch
	}
	if match := vaultVersion.FindSubmatch(blob); match != nil {
		return string(match[1])
	}
	return ""
}

// countBelow counts a list's files. counted has the last list that each was counted for.
func countBelow(list *filetree.Node, counted map[*filetree.Node]*filetree.Node) (_ []Tally, complete bool) {
	sums, complete := tallies{}, true
	var visit func(*filetree.Node)
	visit = func(n *filetree.Node) {
		if counted[n] == list {
			return
		}
		counted[n] = list
		complete = complete && n.Err == nil
		sums.add(n)
		for _, below := range n.Below {
			visit(below)
		}
	}
	visit(list)
	return sums.inOrder(), complete
}

type tallies map[table.Kind]Tally

func (t tallies) add(n *filetree.Node) {
	tally := t[n.Kind]
	switch {
	case !n.Live, n.Kind == table.ManifestList && n.Key == nil && n.Err != nil:
		// It is no part of the table, or its key could not be had.
		return
	case n.Key != nil || n.HasHeader:
		tally.EncryptedFiles++
		tally.EncryptedBytes += n.Size
	default:
		tally.KeylessFiles++
		tally.KeylessBytes += n.Size
	}
	tally.Kind = n.Kind
	t[n.Kind] = tally
}

func (t tallies) inOrder() []Tally {
	ordered := []Tally{}
	for _, kind := range []table.Kind{table.ManifestList, table.ManifestFile, table.Data, table.DeletionVector,
		table.PositionDeletes, table.EqualityDeletes, table.Statistics} {
		if tally, found := t[kind]; found {
			ordered = append(ordered, tally)
		}
	}
	return ordered
}
