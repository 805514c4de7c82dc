package parquetrows

import (
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	icetable "github.com/apache/iceberg-go/table"
)

// Int96 is the type of INT96 timestamps, as days and nanoseconds since 1970. No Arrow timestamp
// has both their range and their precision, and no other Parquet type is given as this one.
var Int96 = arrow.FixedWidthTypes.MonthDayNanoInterval

// A Field is one of a file's, at any depth.
type Field struct {
	arrow.Field
	levels   levels
	children []*Field
	// column is a leaf's index in the file.
	column int
}

// levels say how a field shows in the definition and repetition levels of its leaves.
type levels struct {
	// From the definition level slot on, the field has a place in its array, and from definition on it is not NULL.
	slot, definition int16
	// repetition is the number of lists and maps around the field.
	repetition int16
}

// inList returns the levels of the elements of a list that has these.
func (l levels) inList() levels {
	return levels{slot: l.definition + 1, definition: l.definition + 1, repetition: l.repetition + 1}
}

func (f *Field) appendLeaves(leaves []*Field) []*Field {
	if len(f.children) == 0 {
		return append(leaves, f)
	}
	for _, child := range f.children {
		leaves = child.appendLeaves(leaves)
	}
	return leaves
}

// Fields returns a file's top-level fields. It follows the format's rules for older lists and maps.
// A group that breaks them is a struct, so that it spoils only the reading of its own column.
// It may panic on a damaged file.
func Fields(s *schema.Schema) []*Field {
	return new(walker).members(s.Root(), levels{})
}

// A walker numbers the leaves as it meets them.
type walker struct{ columns int }

func (w *walker) members(group *schema.GroupNode, at levels) []*Field {
	fields := make([]*Field, group.NumFields())
	for i := range fields {
		fields[i] = w.field(group.Field(i), at)
	}
	return fields
}

// field takes the levels of the node's parent. A node that is repeated is a list by itself.
func (w *walker) field(node schema.Node, at levels) *Field {
	switch node.RepetitionType() {
	case parquet.Repetitions.Repeated:
		return listOf(node, at, w.value(node, at.inList()))
	case parquet.Repetitions.Optional:
		at.definition++
	}
	return w.value(node, at)
}

// value takes the node's own levels, and so ignores its repetition.
func (w *walker) value(node schema.Node, at levels) *Field {
	group, isGroup := node.(*schema.GroupNode)
	if !isGroup {
		leaf := newField(node, at, leafType(node.(*schema.PrimitiveNode)))
		leaf.column = w.columns
		w.columns++
		return leaf
	}
	if wrapsRepeated(group) {
		switch group.LogicalType().(type) {
		case schema.ListLogicalType:
			return listOf(group, at, w.element(group, at.inList()))
		case schema.MapLogicalType:
			return w.mapOf(group, at)
		}
	}
	members := w.members(group, at)
	return newField(group, at, arrow.StructOf(Describe(members)...), members...)
}

func wrapsRepeated(group *schema.GroupNode) bool {
	return group.NumFields() == 1 && group.Field(0).RepetitionType() == parquet.Repetitions.Repeated
}

// element finds that of a list: the repeated node itself in the older layouts, and else its one field.
func (w *walker) element(list *schema.GroupNode, at levels) *Field {
	repeated := list.Field(0)
	group, isGroup := repeated.(*schema.GroupNode)
	if !isGroup || group.NumFields() != 1 || wrapsRepeated(group) ||
		group.Name() == "array" || group.Name() == list.Name()+"_tuple" {
		return w.value(repeated, at)
	}
	return w.field(group.Field(0), at)
}

// mapOf gives a list for a map that has only keys. It allows the optional keys of Presto and Hive.
func (w *walker) mapOf(group *schema.GroupNode, at levels) *Field {
	entry, isGroup := group.Field(0).(*schema.GroupNode)
	if !isGroup || entry.NumFields() != 2 {
		return listOf(group, at, w.element(group, at.inList()))
	}
	parts := w.members(entry, at.inList())
	parts[0].Nullable = false
	typ := arrow.MapOfFields(parts[0].Field, parts[1].Field)
	return newField(group, at, typ, newField(entry, at.inList(), typ.Elem(), parts...))
}

func listOf(node schema.Node, at levels, element *Field) *Field {
	return newField(node, at, arrow.ListOfField(element.Field), element)
}

// Describe returns the fields as Arrow has them.
func Describe(fields []*Field) []arrow.Field {
	described := make([]arrow.Field, len(fields))
	for i, field := range fields {
		described[i] = field.Field
	}
	return described
}

func newField(node schema.Node, at levels, typ arrow.DataType, children ...*Field) *Field {
	id := arrow.NewMetadata([]string{icetable.ArrowParquetFieldIDKey}, []string{strconv.Itoa(int(node.FieldID()))})
	optional := node.RepetitionType() == parquet.Repetitions.Optional
	described := arrow.Field{Name: node.Name(), Type: typ, Nullable: optional, Metadata: id}
	return &Field{Field: described, levels: at, children: children}
}

// leafType ignores an annotation that it does not list.
func leafType(node *schema.PrimitiveNode) arrow.DataType {
	switch logical := node.LogicalType().(type) {
	case schema.NullLogicalType:
		return arrow.Null
	case schema.StringLogicalType, schema.EnumLogicalType, schema.JSONLogicalType:
		return arrow.BinaryTypes.String
	case schema.DecimalLogicalType:
		return &arrow.Decimal128Type{Precision: logical.Precision(), Scale: logical.Scale()}
	case schema.IntLogicalType, schema.Float16LogicalType, schema.UUIDLogicalType,
		schema.DateLogicalType, schema.TimeLogicalType, schema.TimestampLogicalType:
		return libraryType(node, logical)
	}
	if node.PhysicalType() == parquet.Types.Int96 {
		return Int96
	}
	return libraryType(node, schema.NoLogicalType{})
}

// libraryType asks pqarrow, which converts only whole schemas. It relies on arrow-go's check
// that an annotation suits its physical type.
func libraryType(node *schema.PrimitiveNode, logical schema.LogicalType) arrow.DataType {
	required, physical := parquet.Repetitions.Required, node.PhysicalType()
	leaf := schema.Must(schema.NewPrimitiveNodeLogical("", required, logical, physical, node.TypeLength(), -1))
	root := schema.MustGroup(schema.NewGroupNode("", required, schema.FieldList{leaf}, -1))
	converted, err := pqarrow.FromParquet(schema.NewSchema(root), nil, nil)
	if err != nil {
		panic(err)
	}
	return converted.Field(0).Type
}
