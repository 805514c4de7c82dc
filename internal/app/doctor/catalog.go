package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/keyberg/keyberg/internal/base/tablename"
	"github.com/keyberg/keyberg/internal/base/text"
	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/holders"
	"github.com/keyberg/keyberg/internal/gate/holders/fromlake"
	"github.com/keyberg/keyberg/internal/gate/holders/state"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// sampledTables is how many tables are read for each pattern. A running daemon reports on all.
const sampledTables = 3

// checkCatalog asks the catalog and the state as the daemon would, and changes neither.
func (e *exam) checkCatalog(ctx context.Context) {
	switch {
	case e.index == nil:
	case e.index.Unchecked:
		e.found(Warning, "catalog", "give the catalog's url, unless the tables are in no Iceberg catalog",
			"the routes' tables are unchecked, so a renamed table keeps the rights of its old name")
	default:
		e.checkTables(ctx)
		e.checkState(ctx, e.index.State)
	}
}

func (e *exam) checkTables(ctx context.Context) {
	const fix = "correct the settings under catalog, or let the daemon's login read every table"
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	opts, _ := e.index.Options() // The config has been checked.
	catalog := fromlake.New(opts)
	defer catalog.Close()
	names, err := catalog.List(ctx)
	if err != nil {
		e.found(Fault, "catalog", fix, "%v", err)
		return
	}
	e.ok("catalog", "it lists %s", text.Count(len(names), "table"))
	slices.Sort(names)
	for _, pattern := range routedTables(e.config.Keys) {
		isOutside := func(name string) bool { return !tablename.Overlap(pattern, name) }
		matching := slices.DeleteFunc(slices.Clone(names), isOutside)
		if len(matching) == 0 {
			e.found(Warning, "catalog", "correct the route's tables, unless the table is yet to be made",
				"no table is named %q", pattern)
		}
		for _, name := range matching[:min(len(matching), sampledTables)] {
			if _, err := catalog.Read(ctx, name); err != nil && !errors.Is(err, holders.ErrNoTable) {
				e.found(Fault, "catalog", fix, "%s: %s", text.Printable(name), text.Escape(err.Error()))
			}
		}
	}
}

func routedTables(routes []config.Route) (patterns []string) {
	for _, route := range routes {
		for _, table := range route.Tables {
			patterns = append(patterns, string(table))
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

func (e *exam) checkState(ctx context.Context, cfg config.State) {
	if cfg.Postgres == nil {
		if err := state.CheckFile(cfg.File); err != nil {
			e.found(Fault, "state", "run this as the daemon's user, or restore the file from a backup",
				"%s: %v", cfg.File, err)
		} else {
			e.ok("state", "it is kept in %s, which needs a backup", cfg.File)
		}
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	database, err := state.OpenPostgres(state.PostgresOptions(*cfg.Postgres), nil)
	if err == nil {
		err = errors.Join(database.Ping(ctx), database.Close())
	}
	if err != nil {
		e.found(Fault, "state", "see that PostgreSQL runs, and correct catalog.state.postgres", "%v", err)
	} else {
		e.ok("state", "PostgreSQL accepts the daemon's login")
	}
}

// checkIndex takes a running daemon's word, which may be nil.
func (e *exam) checkIndex(index *pb.IndexStatus) {
	switch {
	case index == nil:
	case index.GetError() != "":
		e.found(Fault, "status", "repair the catalog or the state; after catalog.max_stale, tables' keys are withheld",
			"the index cannot be refreshed: %s", text.Escape(index.GetError()))
	case index.GetReadTime() == nil:
		e.found(Warning, "status", "wait for it", "the daemon is reading the catalog for the first time")
	default:
		e.ok("status", "the index knows the keys of %s", text.Count(index.GetTables(), "table"))
	}
	for _, f := range index.GetFindings() {
		if f.GetKind() != string(gate.Renamed) {
			e.found(Warning, "status", f.GetRemedy(), "%s: %s", f.GetKind(), DescribeFinding(f))
		}
	}
}

// DescribeFinding returns a finding's tables and detail, safe for a terminal.
func DescribeFinding(f *pb.IndexFinding) string {
	var names []string
	for _, table := range f.GetTables() {
		names = append(names, text.Printable(table))
	}
	for _, table := range f.GetGoneTables() {
		names = append(names, text.Printable(table)+" (gone)")
	}
	if f.GetDetail() == "" {
		return strings.Join(names, ", ")
	}
	return strings.Join(names, ", ") + ": " + text.Escape(f.GetDetail())
}
