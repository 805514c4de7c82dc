// Package reader is the trusted reader: it gives a user the rows that she may see,
// over Arrow Flight, and keeps the table's keys from her.
//
// A [Reader] stands behind a gate. It keeps nothing between calls: each one
// asks the catalog and the policies anew, so any replica can serve any ticket, and
// a ticket grants nothing by itself.
//
// What the catalog, the storage or the restrictions say of a failure may show
// hidden rows, so it goes to the log, and the caller gets words of our own.
package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/lake/catalog"
	"github.com/keyberg/keyberg/internal/lake/storage"
	"github.com/keyberg/keyberg/internal/service"
)

// CheckCatalog refuses a catalog that cannot work, without calling it.
func CheckCatalog(cfg *config.Catalog) error {
	opts, err := cfg.Options()
	if err = cmp.Or(err, opts.Check()); err != nil {
		return fmt.Errorf("catalog: %w", err)
	}
	return nil
}

// New returns a reader. The caller must call Configure before it serves [Reader.Flight].
func New(scans config.Scans, logger *slog.Logger) *Reader {
	return &Reader{scans: scans, logger: logger, planning: &pool{scans: scans}, reading: &pool{scans: scans}}
}

// Configure sets the service and the catalog for the calls that begin after it.
func (s *Reader) Configure(svc *service.Service, cfg *config.Catalog) {
	s.current.Store(&settings{svc: svc, catalog: cfg})
}

// settings are replaced together, so that no call sees halves of two configs.
type settings struct {
	svc     *service.Service
	catalog *config.Catalog
}

// A Reader serves tables over Arrow Flight.
type Reader struct {
	scans   config.Scans
	current atomic.Pointer[settings]
	logger  *slog.Logger
	stores  storage.Clients
	logins  catalog.Logins
	// These have a slot for each call that has a table in memory. They are two, so that
	// long reads hold up no planning.
	planning, reading *pool
}

// A call is one request that the gate has admitted. It runs on one goroutine.
type call struct {
	*Reader
	*gate.Request
	*settings
	// listing says that the call is about many tables, most of which may be none of the user's.
	listing bool
}

// A callWork is what a call does once it is admitted.
type callWork func(context.Context, *call) error

// do passes a request through the gate, which admits those who may scan under some key. Table
// is empty for a listing, and invalid is why the request could not be understood, if so.
func (s *Reader) do(ctx context.Context, operation, table string, invalid error, work callWork) error {
	current := s.current.Load()
	caller := gate.CallerOf(ctx)
	access := gate.Access{Action: policy.Scan, Keyless: true, AnyKey: true, Operation: operation, Table: table}
	if invalid != nil {
		current.svc.Gate.Refuse(caller, access, invalid)
		return invalid
	}
	return current.svc.Gate.Do(ctx, caller, access, func(ctx context.Context, r *gate.Request) error {
		return work(ctx, &call{Reader: s, Request: r, settings: current, listing: table == ""})
	})
}

// user is to whom a ticket is bound: the user, or a caller who is none.
func (c *call) user() string { return c.Actor().Name() }

// logAndRedact logs a cause, and returns an error that says only what failed.
func (c *call) logAndRedact(ctx context.Context, reason fault.Reason, table, what string, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	id := c.Caller().RequestID
	c.logger.Warn(what, "table", table, "user", c.user(), "request_id", id, "error", cause)
	return reason.Errorf("table %s: %s; the server's log has the cause, under request %s",
		fault.Quote(table), what, fault.Quote(id))
}

// errNotVisible marks the refusal of a table that is none of the user's.
var errNotVisible = errors.New("or there is none")

// deny answers as for a table that does not exist. The reason goes to the operator's log.
func (c *call) deny(table, why string) error {
	log := c.logger.Info
	if c.listing {
		log = c.logger.Debug
	}
	id := c.Caller().RequestID
	log("refused a table", "table", table, "user", c.user(), "request_id", id, "why", why)
	return fault.Denied.Errorf("%s may not scan table %s, %w; the server's log says why, under request %s",
		c.Caller(), fault.Quote(table), errNotVisible, fault.Quote(id))
}
