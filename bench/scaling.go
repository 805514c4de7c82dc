package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/keyberg/keyberg/bench/measure"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// largerLists asks how much more time and memory ListKeys takes with ten times the routes or keys.
func (r *rig) largerLists() {
	r.tenfold("routes", 1000, func(n int) measure.Contender { return r.lister(n, true) })
	r.tenfold("keys", 5000, func(n int) measure.Contender { return r.lister(n, false) })
}

// largerScans asks the same of the reader, with ten times the delete files or the length of a string.
func (r *rig) largerScans() {
	d := r.daemon(r.onKeyring())
	for _, kind := range []table.Kind{table.EqualityDeletes, table.PositionDeletes, table.DeletionVector} {
		r.tenfold(string(kind), 300, func(n int) measure.Contender {
			const rows = 100
			return d.scanner(tabletest.Options{Files: n + 1, Rows: rows, Upserts: kind}, rows)
		})
	}
	r.tenfold("string-bytes", 2000, func(n int) measure.Contender {
		const rows = 8192
		return d.scanner(tabletest.Options{Rows: rows, Padding: n, Repeated: true}, rows)
	})
}

// tenfold compares a job of some size with one of ten times that size, each on a server of its own.
func (r *rig) tenfold(what string, size int, job func(size int) measure.Contender) {
	r.scoped(func() {
		contenders := []measure.Contender{job(size), job(10 * size)}
		contenders[0].Name = fmt.Sprint(size, " ", what)
		contenders[1].Name = fmt.Sprint(10*size, " ", what)
		got := r.compare("growth-"+what, "Ten times the "+what, contenders...)
		small, large := got[0], got[1]
		r.report.Note("ten times the "+what+", times the time", small.Rate/large.Rate)
		r.report.Note("ten times the "+what+", times the CPU time", large.Cores/large.Rate/(small.Cores/small.Rate))
		r.report.Note("ten times the "+what+", times the peak memory", large.PeakMB/small.PeakMB)
	})
}

// lister lists all of a daemon's keys, which have either a route each or one between them.
func (r *rig) lister(count int, routeEach bool) measure.Contender {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("key-", i)
	}
	var config strings.Builder
	fmt.Fprintf(&config, "providers: {local: {type: keyring, path: %q}}\n", r.keyringOf(names))
	if routeEach {
		config.WriteString("keys:\n")
		for _, name := range names {
			fmt.Fprintf(&config, "- {match: %s, provider: local}\n", name)
		}
	}
	d := r.daemon(config.String())
	return measure.Contender{Unit: "listings/s", Server: d.process, Turn: r.closed(1, func(ctx context.Context) error {
		keys, err := d.ListKeys(ctx)
		if err == nil && len(keys) != count {
			return fmt.Errorf("the daemon lists %d keys, not %d", len(keys), count)
		}
		return err
	})}
}

// keyringOf writes the file itself, since adding a key at a time would rewrite it for each.
func (r *rig) keyringOf(names []string) (path string) {
	keys := make([]any, len(names))
	for i, name := range names {
		version := map[string]any{"version": 1, "created": time.Now().UTC(), "key": testutil.Random(32)}
		keys[i] = map[string]any{"name": name, "versions": []any{version}}
	}
	content, err := json.Marshal(map[string]any{"format": "keyberg-keyring", "version": 1, "keys": keys})
	r.must(err)
	return certtest.File(r, string(content))
}

// scanner reads all of a new table over Flight, and expects so many rows.
func (d *daemon) scanner(opts tabletest.Options, rows int64) measure.Contender {
	s := d.reader(opts, rows)
	return measure.Contender{Unit: "scans/s", Server: s.process, Turn: d.rig.closed(1, func(context.Context) error {
		return s.scan("a")
	})}
}
