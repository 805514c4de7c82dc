// Package tablename says how a table's name is split and matched, so that the config, the gate
// and the reader agree.
//
// A name is the levels of its namespace and then the table, with dots between: "sales.eu.orders".
// No part holds a dot, so each name has one reading.
package tablename

import (
	"regexp"
	"slices"
	"strings"

	"github.com/keyberg/keyberg/internal/base/glob"
)

// Split returns the whole namespace, which is Ranger's database, and the table.
func Split(name string) (database, table string) {
	dot := strings.LastIndex(name, ".")
	if dot < 0 {
		return "", name
	}
	return name[:dot], name[dot+1:]
}

// IsWhole reports whether a name or pattern has a namespace and a table, and no empty part.
func IsWhole(name string) bool {
	parts := strings.Split(name, ".")
	return len(parts) >= 2 && !slices.Contains(parts, "")
}

// Match reports whether a pattern stands for a name. A star stays within its part,
// so "sales.*" does not stand for "sales.eu.orders".
func Match(pattern, name string) bool {
	// The pattern's own dots use up all of the name's, which leaves none for a star.
	return strings.Count(pattern, ".") == strings.Count(name, ".") && glob.Match(pattern, name)
}

// MatchAny reports whether one of the patterns stands for a name.
func MatchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Match(pattern, name) })
}

// Overlap reports whether some name fits both patterns.
func Overlap(one, other string) bool {
	overlap := func(a, b string) bool { return glob.Compile(a).Overlaps(glob.Compile(b)) }
	return slices.EqualFunc(strings.Split(one, "."), strings.Split(other, "."), overlap)
}

// staging matches what dbt and Iceberg's migrate add to the name of a table that they are about to replace.
var staging = regexp.MustCompile(`(?i)([^.])(__dbt_(tmp|backup)(_?\d+)?|_BACKUP_)+$`)

// Base returns the name that a staging name stands for, and any other as it is.
func Base(name string) string {
	if !strings.Contains(name, "__") && !strings.HasSuffix(name, "_") {
		return name
	}
	return staging.ReplaceAllString(name, "$1")
}

// Covers reports whether one of the patterns stands for a name, or for its base name.
func Covers(patterns []string, name string) bool {
	return MatchAny(patterns, name) || MatchAny(patterns, Base(name))
}
