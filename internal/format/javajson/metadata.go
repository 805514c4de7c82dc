// Package javajson spells a table's metadata.json as Iceberg's Java library would write it after
// reading it. A Hive catalog records the hash of that text, and not of the file.
//
// It follows TableMetadataParser for format versions 2 and 3: members come in a fixed order, unknown
// ones are dropped, some have defaults, and maps keep the file's order. It checks nothing, since a
// wrong spelling only fails to have the hash.
package javajson

import (
	"encoding/json"
	"regexp"
	"strings"
)

// Metadata returns Java's spelling of content, or nil if that is no JSON object.
func Metadata(content []byte) []byte {
	file, ok := parse(content).(*object)
	if !ok {
		return nil
	}
	current := file.get("current-snapshot-id")
	if current == nil || current == json.Number("-1") {
		file.set("current-snapshot-id", null{})
	} else if file.get("refs") == nil {
		main := new(object).set("snapshot-id", current).set("type", "branch")
		file.set("refs", new(object).set("main", main))
	}
	if file.get("format-version") == json.Number("2") {
		file.set("next-row-id", nil)
		if file.get("current-snapshot-id") == (null{}) {
			file.set("current-snapshot-id", json.Number("-1"))
		}
	}
	return appendValue(nil, metadata(file))
}

var metadata = record(
	member{"format-version", same},
	member{"table-uuid", same},
	member{"location", text(func(path string) string { return strings.TrimRight(path, "/") })},
	member{"last-sequence-number", same},
	member{"last-updated-ms", same},
	member{"last-column-id", same},
	member{"current-schema-id", same},
	member{"schemas", listOf(schema)},
	member{"default-spec-id", same},
	member{"partition-specs", listOf(partitionSpec)},
	member{"last-partition-id", same},
	member{"default-sort-order-id", same},
	member{"sort-orders", listOf(sortOrder)},
	member{"properties", mapOf(same)},
	member{"current-snapshot-id", same},
	member{"next-row-id", same},
	member{"encryption-keys", unlessEmpty(listOf(encryptionKey))},
	member{"refs", mapOf(ref)},
	member{"snapshots", listOf(snapshot)},
	member{"statistics", listOf(statistics)},
	member{"partition-statistics", listOf(partitionStatistics)},
	member{"snapshot-log", listOf(record(member{"timestamp-ms", same}, member{"snapshot-id", same}))},
	member{"metadata-log", listOf(record(member{"timestamp-ms", same}, member{"metadata-file", same}))},
)

var lowerCase = text(strings.ToLower)

var schema = record(
	member{"type", same},
	member{"schema-id", orZero},
	member{"identifier-field-ids", unlessEmpty(listOf(same))},
	member{"fields", listOf(field)},
)

func field(value any) any {
	file, _ := value.(*object)
	typeName, _ := fieldType(file.get("type")).(string)
	spell := record(
		member{"id", same},
		member{"name", same},
		member{"required", same},
		member{"type", fieldType},
		member{"doc", same},
		member{"initial-default", defaultOf(typeName)},
		member{"write-default", defaultOf(typeName)},
	)
	return spell(value)
}

var (
	decimalType = regexp.MustCompile(`^decimal\(\s*(\d+)\s*,\s*(\d+)\s*\)$`)
	fixedType   = regexp.MustCompile(`^fixed\[\s*(\d+)\s*\]$`)
)

func fieldType(value any) any {
	if name, ok := value.(string); ok {
		lower := strings.ToLower(name)
		// The case of a coordinate system's name is kept.
		if strings.HasPrefix(lower, "geo") {
			return name
		}
		return fixedType.ReplaceAllString(decimalType.ReplaceAllString(lower, "decimal($1, $2)"), "fixed[$1]")
	}
	kind := member{"type", same}
	nested, _ := value.(*object)
	switch nested.get("type") {
	case "list":
		return record(kind,
			member{"element-id", same}, member{"element", fieldType}, member{"element-required", same})(value)
	case "map":
		return record(kind, member{"key-id", same}, member{"key", fieldType},
			member{"value-id", same}, member{"value", fieldType}, member{"value-required", same})(value)
	}
	return record(kind, member{"fields", listOf(field)})(value)
}

var partitionSpec = record(member{"spec-id", same}, member{"fields", listOf(partitionField)})

var partitionField = record(member{"name", same}, member{"transform", lowerCase},
	member{"source-id", same}, member{"field-id", same})

var sortOrder = record(member{"order-id", same}, member{"fields", listOf(sortField)})

var sortField = record(member{"transform", lowerCase}, member{"source-id", same},
	member{"direction", lowerCase}, member{"null-order", lowerCase})

var encryptionKey = record(member{"key-id", same}, member{"encrypted-key-metadata", same},
	member{"encrypted-by-id", same}, member{"properties", unlessEmpty(mapOf(same))})

var ref = record(member{"snapshot-id", same}, member{"type", lowerCase},
	member{"min-snapshots-to-keep", same}, member{"max-snapshot-age-ms", same}, member{"max-ref-age-ms", same})

var snapshot = record(
	member{"sequence-number", unlessZero},
	member{"snapshot-id", same},
	member{"parent-snapshot-id", same},
	member{"timestamp-ms", same},
	member{"summary", summary},
	member{"manifest-list", same},
	member{"schema-id", same},
	member{"first-row-id", same},
	member{"added-rows", same},
	member{"key-id", same},
)

// summary puts the operation first, and supplies Java's default for it.
func summary(value any) any {
	file, ok := value.(*object)
	if !ok || len(file.names) == 0 {
		return nil
	}
	java := new(object).set("operation", "overwrite")
	for _, name := range file.names {
		java.set(name, file.get(name))
	}
	return java
}

var statistics = record(member{"snapshot-id", same}, member{"statistics-path", same},
	member{"file-size-in-bytes", same}, member{"file-footer-size-in-bytes", same},
	member{"blob-metadata", listOf(blob)})

var blob = record(member{"type", same}, member{"snapshot-id", same}, member{"sequence-number", same},
	member{"fields", same}, member{"properties", unlessEmpty(mapOf(same))})

var partitionStatistics = record(member{"snapshot-id", same}, member{"statistics-path", same},
	member{"file-size-in-bytes", same})
