// Package usergroups finds the groups of a user, in Trino's group file or in an
// LDAP directory that Hadoop's settings describe.
//
// Start with [Open] and [Source.Lookup]. To lose a group is to lose the denies
// that name it, so an answer that may be incomplete is an error here, even where
// Hadoop would go on with fewer groups.
package usergroups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/livefile"
)

var errUnavailable = fault.GateUnavailable.Errorf(
	"the user's groups cannot be had; try again, or see the daemon's log for the cause")

// ErrUnknown is the answer of a directory that works, but cannot say which groups a
// user is in. The caller must take the user to be in any group that withholds something.
var ErrUnknown = errors.New("the user's groups are unknown")

var (
	errNoEntry = fmt.Errorf("%w: the directory has no entry for the user; check search.filter.user and userbase, "+
		"or list the user under groups.ldap.service_accounts", ErrUnknown)
	errNoGroups = fmt.Errorf("%w: the directory has the user, but shows no group at all that has members; "+
		"check search.filter.group, search.attr.member and groupbase, and that the bind user may read them", ErrUnknown)
)

// A Source knows users' groups. It is safe for concurrent use.
type Source struct {
	lookup func(ctx context.Context, user string) ([]string, error)
	health func() (time.Time, error)
	stop   func()
	// credentials are the files that a directory needs.
	credentials livefile.Set
}

// Open reads files and checks settings. It contacts no server.
func Open(o Options, logger *slog.Logger) (*Source, error) {
	logger = cmp.Or(logger, slog.New(slog.DiscardHandler))
	if o.LDAP != nil {
		return openLDAP(o, logger)
	}
	return openFile(o, logger)
}

// Lookup returns the groups of user: sorted, never nil, and shared, so not to be
// changed. A user whom a file does not list has none. It fails with [ErrUnknown], with
// [fault.GateUnavailable], with [fault.Denied] if the directory spells the name
// otherwise, or with ctx's error.
func (s *Source) Lookup(ctx context.Context, user string) ([]string, error) {
	return s.lookup(ctx, user)
}

// Health says when the file or directory last answered, and why it failed if it
// has since. A directory is asked only when a request needs it, so both stay as
// they are while no requests come.
func (s *Source) Health() (lastGood time.Time, err error) { return s.health() }

// Followed returns the files that a directory needs, by their settings under "groups".
func (s *Source) Followed() livefile.Set { return s.credentials }

// Close stops following the file. Requests that still hold s can finish. No
// connection to a directory outlives its lookup, so there is none to close.
func (s *Source) Close() { s.stop() }

// sortedNames converts names to a case, sorts them and drops repeats.
func sortedNames(names []string, c Case) []string {
	converted := make([]string, len(names))
	for i, name := range names {
		converted[i] = c.Apply(name)
	}
	slices.Sort(converted)
	return slices.Clip(slices.Compact(converted))
}
