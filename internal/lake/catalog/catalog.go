package catalog

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// catalogTimeout bounds one request with its retries, and also all that [Find] or [List] asks.
const catalogTimeout = time.Minute

var (
	// ErrNoTable matches the errors that say: the catalog has no such table, it is no
	// Iceberg table, or the catalog refuses this user. A login that fails is none of these.
	ErrNoTable = errors.New("no such table")
	// ErrRefused matches those of ErrNoTable after which there may yet be an Iceberg table.
	ErrRefused = errors.New("the table cannot be asked for")
	// ErrNotIceberg matches those of ErrNoTable that say: it is a view, or a table of another format.
	ErrNotIceberg error = noTable("it is not an Iceberg table")
)

// ErrServerPlanning says that the catalog keeps the choice of a table's files to itself.
// It may hand a user fewer rows than the files hold, so they must not be read directly.
var ErrServerPlanning = errors.New("the catalog must plan each scan of it, which keyberg cannot ask it to; " +
	"read it with an engine that can")

// ErrTooLarge says that a table's metadata, or another answer, is longer than [Options.MaxMetadata].
var ErrTooLarge = errors.New("the metadata is longer than the limit; expire snapshots, " +
	"or raise the daemon's catalog.max_metadata")

// A noTable is an error with its own text that matches ErrNoTable.
type noTable string

func (e noTable) Error() string      { return string(e) }
func (noTable) Is(target error) bool { return target == ErrNoTable }

// A refusal is an error with its own text that matches ErrRefused and ErrNoTable.
type refusal string

func (e refusal) Error() string      { return string(e) }
func (refusal) Is(target error) bool { return target == ErrRefused || target == ErrNoTable }

// A catalog is one caller's connection to one of any kind. It is safe for concurrent use.
type catalog interface {
	// load takes a name of at least one part, in which there may be any character.
	load(ctx context.Context, name Name) (entry, error)
	// list adds the tables that l wants. It may leave work running in l.
	list(ctx context.Context, l *listing) error
	close()
}

// A Name has the levels of a namespace and, for a table, its own name after them.
type Name []string

// String puts dots between the parts, and quotes a part that [Find] would not take.
func (n Name) String() string {
	parts := slices.Clone(n)
	for i, part := range parts {
		if !isPlain(part) {
			parts[i] = strconv.Quote(part)
		}
	}
	return strings.Join(parts, ".")
}

// IsPlain reports whether [Find] takes the String of a table's name. Any other needs [Session.Find].
func (n Name) IsPlain() bool {
	return len(n) >= 2 && !slices.ContainsFunc(n, func(part string) bool { return !isPlain(part) })
}

func (n Name) child(part string) Name { return slices.Concat(n, Name{part}) }

// split returns a table's namespace and its own name.
func (n Name) split() (namespace Name, table string) { return n[:len(n)-1], n[len(n)-1] }

// isPlain reports whether no server could read one part of a table's name as several, or as another name.
func isPlain(part string) bool {
	return part != "" && utf8.ValidString(part) &&
		!strings.ContainsAny(part, `./\`) && !strings.ContainsFunc(part, unicode.IsControl)
}

// leavesPath reports whether a part of a name would lead to another place in a path or a URL.
func leavesPath(part string) bool {
	return slices.ContainsFunc(strings.Split(part, "/"), func(step string) bool {
		return step == "" || step == "." || step == ".."
	})
}

// icebergEntry reads the parameters that Iceberg gives a table in Hive and in Glue.
func icebergEntry(parameters map[string]string) (entry, error) {
	if !strings.EqualFold(parameters["table_type"], "iceberg") {
		return entry{}, ErrNotIceberg
	}
	location := parameters["metadata_location"]
	if location == "" {
		// Its files may still need their keys, so an inventory must not pass over it.
		return entry{}, refusal("it is an Iceberg table with no metadata_location; restore that, or drop the table")
	}
	return entry{Found: Found{MetadataPath: location}}, nil
}
