package fromranger

import (
	"cmp"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/keyberg/keyberg/internal/base/tableview"
)

// A field is a column or a member of one, over all of a table's schemas.
type field struct {
	// NestedField is as in the latest schema that has it.
	iceberg.NestedField
	// paths are all that it has been called, the latest first.
	paths   [][]string
	members []*field
	// dropped says that the current schema lacks it.
	dropped bool
	// inKey says that it is a map's key, or a part of one.
	inKey bool
}

func columns(current *iceberg.Schema, history []*iceberg.Schema) []*field {
	var root field
	root.learn(current.Fields(), [][]string{nil}, false)
	newestFirst := func(a, b *iceberg.Schema) int { return cmp.Compare(b.ID, a.ID) }
	for _, schema := range slices.SortedFunc(slices.Values(history), newestFirst) {
		root.learn(schema.Fields(), [][]string{nil}, true)
	}
	return root.members
}

// someExpired reports whether the table has lost a schema. Iceberg numbers them from 0, without gaps.
func someExpired(current *iceberg.Schema, history []*iceberg.Schema) bool {
	kept := map[int]bool{current.ID: true}
	for _, schema := range history {
		kept[schema.ID] = true
	}
	for id := range len(kept) {
		if !kept[id] {
			return true
		}
	}
	return false
}

// learn adds the members that f has in one schema, where it has these paths.
// The last of them leaves out the steps "element" and "value", as Hive does.
func (f *field) learn(members []iceberg.NestedField, paths [][]string, old bool) {
	known := make(map[int]*field, len(f.members))
	for _, m := range f.members {
		known[m.ID] = m
	}
	_, inList := f.Type.(*iceberg.ListType)
	asMap, inMap := f.Type.(*iceberg.MapType)
	for _, given := range members {
		isKey := inMap && given.ID == asMap.KeyID
		m := known[given.ID]
		if m == nil {
			m = &field{NestedField: given, dropped: old, inKey: f.inKey || isKey}
			f.members = append(f.members, m)
		}
		full := slices.Concat(paths[0], []string{given.Name})
		short := slices.Concat(paths[len(paths)-1], []string{given.Name})
		for _, path := range [][]string{full, short} {
			if !slices.ContainsFunc(m.paths, func(p []string) bool { return slices.Equal(p, path) }) {
				m.paths = append(m.paths, path)
			}
		}
		if inList || inMap && !isKey {
			short = paths[len(paths)-1]
		}
		if nested, ok := given.Type.(iceberg.NestedType); ok {
			m.learn(nested.Fields(), [][]string{full, short}, old)
		}
	}
}

// Schema returns a table's columns as the daemon is asked about them.
func Schema(current *iceberg.Schema, history []*iceberg.Schema) *tableview.Schema {
	return &tableview.Schema{Columns: asked(columns(current, history)), NamesLost: someExpired(current, history)}
}

func asked(fields []*field) (all []tableview.Column) {
	for _, f := range fields {
		all = append(all, tableview.Column{ID: f.ID, Paths: f.paths, Members: asked(f.members), Dropped: f.dropped})
	}
	return all
}
