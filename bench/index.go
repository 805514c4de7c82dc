package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/keyberg/keyberg/bench/measure"
	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/app/loadgen"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/pgtest"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

const (
	lakeTables   = 10_000
	lakeAnalysts = 50
	// Every so many tables have a mask for the user "support".
	maskedEvery = 5
	// lakePoll is the daemon's default.
	lakePoll = 30 * time.Second
)

// A lake is one database under one master key, in a JDBC catalog.
type lake struct {
	*rig
	database *pgtest.Server
	files    *metadataCopier
	tables   int
}

// index measures a daemon that knows its keys' tables, against one that trusts its list of them.
func (r *rig) index() {
	plain := r.daemon(r.onVault(r.vault.Address))
	l := &lake{rig: r, database: pgtest.Start(r.lab), files: plain.metadataCopier()}
	l.database.Exec(jdbcSchema)
	keys := plain.keys(lakeTables, client.Direct)
	l.add(keys...)
	plain.stop()

	common := r.onVault(r.vault.Address) + l.policyConfig()
	unchecked := r.daemon(common + "catalog: {unchecked: true}\n")
	began := time.Now()
	indexed := r.daemon(common + fmt.Sprintf("catalog: {url: %q, name: lake, locations: [%q]}\n",
		l.database.URL, l.files.dir))
	first := indexed.awaitPass(time.Time{})
	r.report.Note("s until the index of 10,000 tables is ready", time.Since(began).Seconds())
	if first.GetTables() != lakeTables {
		r.Fatalf("the index has %d tables", first.GetTables())
	}

	// The second pass follows at once, and the third after a poll.
	calls := indexed.kmsCalls()
	second := indexed.awaitPass(first.GetReadTime().AsTime())
	cpu := indexed.process.CPU()
	time.Sleep(lakePoll)
	indexed.awaitPass(second.GetReadTime().AsTime())
	r.report.Note("s of the daemon's CPU for one pass over a quiet catalog", (indexed.process.CPU() - cpu).Seconds())
	r.report.Note("KMS calls in two such passes", float64(indexed.kmsCalls()-calls))
	r.report.Note("MB that the index adds to the peak", indexed.process.PeakMB()-unchecked.process.PeakMB())

	// Many short turns, since the difference is smaller than the noise of a few.
	table, err := measure.Compare("index", "Cached unwrap over 10,000 tables and 50 users, 64 callers", 8*r.rounds,
		unchecked.spread("unchecked", keys), indexed.spread("by the index", keys))
	r.must(err)
	r.report.Add(table)
	r.report.Note("the index, rate kept", table.Results[1].Rate/table.Results[0].Rate)

	r.compare("index-new", "A new table's first unwrap by another user",
		l.newcomer(indexed, "unrestricted, with the hint", "analyst0", true),
		l.newcomer(indexed, "unrestricted, without", "analyst0", false),
		l.newcomer(indexed, "masked on 2,000 others, with the hint", "support", true),
		l.newcomer(indexed, "masked on 2,000 others, without", "support", false))
}

func (l *lake) policyConfig() string {
	policies := []rangertest.Policy{
		rangertest.On("sales.*.*").Allow("select", "group:analysts", "support").Allow("select create update", "etl"),
	}
	for i := 0; i < lakeTables; i += maskedEvery {
		policies = append(policies, rangertest.On(fmt.Sprintf("sales.t%d.email", i)).Mask("MASK_NULL", "support"))
	}
	var analysts []string
	for i := range lakeAnalysts {
		analysts = append(analysts, fmt.Sprint("analyst", i))
	}
	groups := certtest.File(l, "analysts:"+strings.Join(analysts, ",")+"\nstaff:etl,support\n")
	return fmt.Sprintf(`keys: [{match: %s, provider: vault, tables: [sales.*]}]
groups: {file: %q}
policy:
  rules: [{users: ["uid:*"], actions: [admin]}]
  impersonation: [{new_user: ".*"}]
  ranger: {file: %q}
`, keyID, groups, certtest.File(l, rangertest.Export(policies...)))
}

// add makes a table for each key, and returns the last one's name.
func (l *lake) add(keys ...client.Key) string {
	l.database.Exec(`INSERT INTO iceberg_tables SELECT 'lake', 'sales', 't' || ($1 + i - 1), path, NULL, 'TABLE'
		FROM unnest($2::text[]) WITH ORDINALITY AS files(path, i)`, l.tables, l.files.write(keys))
	l.tables += len(keys)
	return fmt.Sprint("sales.t", l.tables-1)
}

// awaitPass returns once a pass over the catalog that began after a time is complete.
func (d *daemon) awaitPass(after time.Time) *pb.IndexStatus {
	for deadline := time.Now().Add(10 * time.Minute); ; time.Sleep(500 * time.Millisecond) {
		status, err := d.Status(d.rig.ctx)
		d.rig.must(err)
		index := status.GetIndex()
		if index.GetReadTime() != nil && index.GetReadTime().AsTime().After(after) {
			return index
		}
		if index.GetError() != "" || time.Now().After(deadline) {
			d.rig.Fatalf("the index is not ready: %s", index.GetError())
		}
	}
}

// spread fills the cache, and has each call be for any key by any analyst.
func (d *daemon) spread(name string, keys []client.Key) measure.Contender {
	var calls []loadgen.Call
	for i := range lakeAnalysts {
		analyst := loadgen.Daemon{Client: d.As(fmt.Sprint("analyst", i)), KeyID: keyID}
		calls = append(calls, analyst.Unwrap(keys))
		if i == 0 {
			d.rig.must(analyst.UnwrapBatch(keys)(d.rig.ctx))
		}
	}
	call := func(ctx context.Context) error { return calls[rand.N(len(calls))](ctx) }
	// Counting KMS calls takes a status, whose work would be charged to the turn.
	return measure.Contender{Name: name, Unit: "calls/s", Server: d.process, Turn: func() (loadgen.Sample, error) {
		return loadgen.Closed(d.rig.ctx, manyCallers, d.rig.turn/4, call)
	}}
}

// newcomer has etl make a table in each turn, and times a user's first unwrap of its key.
func (l *lake) newcomer(d *daemon, name, user string, hint bool) measure.Contender {
	return d.contender(name, "calls/s", func() (loadgen.Sample, error) {
		key, err := d.As("etl").GenerateKey(l.ctx, client.GenerateRequest{KeyID: keyID, Mode: client.Direct})
		l.must(err)
		request := client.UnwrapRequest{KeyID: keyID, Wrapped: key.Wrapped}
		if table := l.add(key); hint {
			request.Table = table
		}
		// The daemon pauses between two searches, which is no part of either.
		time.Sleep(200 * time.Millisecond)
		return loadgen.Closed(l.ctx, 1, 0, func(ctx context.Context) error {
			got, err := d.As(user).UnwrapKey(ctx, request)
			return loadgen.Check(got.Plaintext, key.Plaintext, err)
		})
	})
}
