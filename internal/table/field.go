package table

import (
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	icetable "github.com/apache/iceberg-go/table"
)

// FieldID returns the Iceberg id in an Arrow field's metadata, or -1.
func FieldID(field arrow.Field) int {
	text, _ := field.Metadata.GetValue(icetable.ArrowParquetFieldIDKey)
	if id, err := strconv.Atoi(text); err == nil && id >= 0 {
		return id
	}
	return -1
}
