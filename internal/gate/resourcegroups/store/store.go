// Package store keeps resource groups in Trino's file or in Trino's tables, and
// follows them as they change.
//
// Start with [Open]. Requests use [Store.Plan], which never waits: a reload that
// fails leaves the last good plan in force, for up to MaxStale.
package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/livefile"
	"github.com/keyberg/keyberg/internal/gate/resourcegroups"
)

const (
	firstLoadWait = 5 * time.Second
	// timeout bounds one read or update, so that a silent server holds up no other.
	timeout = 10 * time.Second
)

// Options says where the groups are.
type Options struct {
	// File is empty to use Postgres.
	File     string
	Postgres Postgres
	// Refresh is the time between loads, and MaxStale how long a plan serves
	// after the last good one. Both must be positive.
	Refresh, MaxStale time.Duration
	// Offline reads files once, and contacts and writes nothing.
	Offline bool
}

// A backend is used by one goroutine at a time. Its errors have a reason.
type backend interface {
	read(ctx context.Context) (*resourcegroups.Spec, error)
	// update stores what edit makes of the spec, and returns it as stored.
	update(ctx context.Context, edit func(*resourcegroups.Spec) error) (*resourcegroups.Spec, error)
	close()
}

// A Store is safe for concurrent use.
type Store struct {
	options Options
	logger  *slog.Logger
	state   atomic.Pointer[state]
	changed chan struct{}
	// credentials are the files that a database needs.
	credentials livefile.Set

	// turn guards the backend and writes to state, so that a slow load cannot
	// undo a later update.
	turn    chan struct{}
	backend backend

	// lifetime ends at Close. A load that gets its turn after that does nothing.
	lifetime context.Context
	stop     context.CancelFunc
}

type state struct {
	plan *resourcegroups.Plan
	// source is the marshaled spec that plan came from.
	source   []byte
	lastGood time.Time
	err      error
}

var errNotLoaded = fault.GateUnavailable.Errorf(
	"the resource groups have not been loaded yet; the daemon's log says why")

// Open loads the groups and follows them until [Store.Close]. A bad file is an
// error, and a database that is down is not. The logger may be nil.
func Open(options Options, logger *slog.Logger) (*Store, error) {
	s := &Store{
		options: options, logger: cmp.Or(logger, slog.New(slog.DiscardHandler)),
		changed: make(chan struct{}, 1), turn: make(chan struct{}, 1), credentials: livefile.Set{},
	}
	s.state.Store(&state{err: errNotLoaded})
	s.lifetime, s.stop = context.WithCancel(context.Background())

	if err := s.openBackend(); err != nil {
		s.stop()
		return nil, err
	}
	if options.Offline {
		return s, nil
	}
	tried, _ := livefile.Poll(s.lifetime, s.reload)
	select {
	case <-tried:
	case <-time.After(firstLoadWait):
	}
	return s, nil
}

func (s *Store) openBackend() error {
	if s.options.File == "" {
		d, err := openDatabase(s.options.Postgres, s.logger)
		if err != nil {
			return err
		}
		s.backend = d
		d.password.AddTo(s.credentials, "postgres.password_file")
		return nil
	}
	f, err := openFile(s.options.File)
	if err != nil {
		return err
	}
	s.backend = f
	return s.apply(f.read(s.lifetime))
}

// Followed returns the files that a database needs, by their settings.
func (s *Store) Followed() livefile.Set { return s.credentials }

// Close stops following. The plan serves on until it is stale.
func (s *Store) Close() {
	s.stop()
	s.turn <- struct{}{}
	s.backend.close()
	<-s.turn
}

// Plan returns the plan in force: the same pointer until something changes.
func (s *Store) Plan() (*resourcegroups.Plan, error) {
	now := s.state.Load()
	if now.plan == nil {
		return nil, errNotLoaded
	}
	if time.Since(now.lastGood) > s.options.MaxStale {
		return nil, fault.GateUnavailable.Errorf(
			"the resource groups could not be loaded for more than %v; the daemon's log says why", s.options.MaxStale)
	}
	return now.plan, nil
}

// Changed is signaled after the plan changes. It serves one listener.
func (s *Store) Changed() <-chan struct{} { return s.changed }

// Health returns when a load last succeeded, and the latest one's error.
func (s *Store) Health() (lastGood time.Time, err error) {
	now := s.state.Load()
	return now.lastGood, now.err
}

// Read returns what is stored now, even if it does not compile.
func (s *Store) Read(ctx context.Context) (spec *resourcegroups.Spec, err error) {
	err = s.withBackend(ctx, func(ctx context.Context) error {
		spec, err = s.backend.read(ctx)
		return err
	})
	return spec, err
}

// Update stores what edit makes of the spec, under a lock that all replicas
// share, and puts it in force here. It returns the spec as stored. If edit fails
// or its result does not compile, nothing is written.
//
// Approve is called once the change is known to be valid, and can still prevent it.
func (s *Store) Update(
	ctx context.Context, edit func(*resourcegroups.Spec) error, approve func() error,
) (stored *resourcegroups.Spec, err error) {
	err = s.withBackend(ctx, func(ctx context.Context) error {
		stored, err = s.backend.update(ctx, func(spec *resourcegroups.Spec) error {
			if err := edit(spec); err != nil {
				return err
			}
			byPriority := func(a, b resourcegroups.Selector) int { return cmp.Compare(b.Priority, a.Priority) }
			slices.SortStableFunc(spec.Selectors, byPriority)
			if err := validate(spec); err != nil {
				return err
			}
			return approve()
		})
		if err != nil {
			return err
		}
		return s.apply(stored, nil)
	})
	return stored, err
}

func validate(spec *resourcegroups.Spec) error {
	if _, err := resourcegroups.Compile(spec); err != nil {
		return fault.InvalidRequest.Errorf("%w", err)
	}
	return nil
}

func (s *Store) withBackend(ctx context.Context, do func(context.Context) error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return fault.GateUnavailable.Errorf("wait for the store of resource groups: %w", ctx.Err())
	}
	if s.options.Offline || s.lifetime.Err() != nil {
		return fault.GateUnavailable.Errorf("the store of resource groups is not open")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(s.lifetime, cancel)()
	return do(ctx)
}

// reload reports through the state and the log, and returns the time until the next one.
func (s *Store) reload() time.Duration {
	_ = s.withBackend(s.lifetime, func(ctx context.Context) error {
		before := s.state.Load()
		err := s.apply(s.backend.read(ctx))
		if s.lifetime.Err() == nil && livefile.IsNewFailure(before.err, err) {
			s.logger.Error("cannot load the resource groups; the last good ones, if any, serve until max_stale",
				"error", err, "max_stale", s.options.MaxStale)
		}
		return nil
	})
	return s.options.Refresh
}

// apply takes in the outcome of a load.
func (s *Store) apply(spec *resourcegroups.Spec, err error) error {
	before := s.state.Load()
	next := &state{plan: before.plan, lastGood: time.Now()}
	if err == nil {
		// What cannot be marshaled does not compile either, and that error says more.
		next.source, err = spec.Marshal()
		if err != nil || !bytes.Equal(next.source, before.source) {
			if next.plan, err = resourcegroups.Compile(spec); err != nil {
				place := cmp.Or(s.options.File, "PostgreSQL")
				err = fault.GateUnavailable.Errorf("resource groups in %s: %w", place, err)
			}
		}
	}
	if err != nil {
		failed := *before
		failed.err = err
		s.state.Store(&failed)
		return err
	}
	s.state.Store(next)
	if before.plan != nil && (before.err != nil || next.plan != before.plan) {
		s.logger.Info("loaded the resource groups", "selectors", len(spec.Selectors))
	}
	if next.plan == before.plan {
		return nil
	}
	ignored := next.plan.Ignored()
	if len(ignored) > 0 && (before.plan == nil || !slices.Equal(ignored, before.plan.Ignored())) {
		s.logger.Warn("some resource group settings mean nothing for keys", "settings", strings.Join(ignored, ", "))
	}
	if len(spec.Selectors) == 0 {
		s.logger.Warn("there is no resource group selector, so every request is refused; add a group and a selector")
	}
	select {
	case s.changed <- struct{}{}:
	default:
	}
	return nil
}

// nameByContent gives each selector that has no ID one that lasts as long as its
// content, and that a JSON number holds exactly.
func nameByContent(selectors []resourcegroups.Selector) {
	taken := map[int64]bool{0: true}
	for i := range selectors {
		s := &selectors[i]
		if s.ID != 0 {
			continue
		}
		// A failure leaves no content, which still gives a distinct ID.
		content, _ := json.Marshal(s)
		for taken[s.ID] {
			sum := sha256.Sum256(content)
			s.ID = int64(binary.BigEndian.Uint64(sum[:]) >> 11)
			content = sum[:]
		}
		taken[s.ID] = true
	}
}
