package reader_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/keyberg/keyberg/internal/app/doctor"
	"github.com/keyberg/keyberg/internal/app/tableserver"
	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// summary has a row for each audit line. Q1, Q2 and so on stand for the query ids, by their first use.
func summary(lines []audit.Line, queries *[]string) string {
	var rows []string
	for _, l := range lines {
		if !slices.Contains(*queries, l.QueryID) {
			*queries = append(*queries, l.QueryID)
		}
		cells := slices.Concat(
			[]string{fmt.Sprint("Q", slices.Index(*queries, l.QueryID)+1), l.User, l.Action, l.Operation, l.Table},
			[]string{l.KeyID, l.Detail, strings.Join(l.Columns, ",")}, l.Masks, []string{l.Filter, l.Outcome})
		if l.Rows != nil {
			cells = append(cells, fmt.Sprint("rows=", *l.Rows))
		}
		rows = append(rows, strings.Join(strings.Fields(strings.Join(cells, " ")), " "))
	}
	return strings.Join(rows, "\n")
}

func TestEveryCallIsAudited(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{})).underRanger(maskedAndFiltered()...).start()
	bob, eve := s.as("bob"), s.as("eve")
	tickets := bob.tickets(command(written, `"endpoints": 1`, `"columns": ["name"]`))
	bob.listing()
	_, _ = bob.get(tickets...)
	_, _ = eve.get(tickets...)
	_, _ = eve.client.GetSchema(eve.ctx, command(written))

	const wantOfReader = `Q1 bob scan plan sales.written master-1 snapshot=1001 restricted=true name $ OK
Q2 bob list list OK
Q1 bob scan read sales.written master-1 snapshot=1001 restricted=true name $ OK
Q1 bob scan read sales.written master-1 snapshot=1001 restricted=true name $ OK rows=2
Q1 eve scan read sales.written DENIED
Q3 eve scan schema sales.written DENIED`
	const wantOfDaemon = `Q1 bob scan check sales.written id between 8 and 11 OK
Q1 bob scan plan sales.written master-1 id,name $ OK
Q2 bob list list OK
Q2 bob list list sales.written master-1 id,name $ OK
Q1 bob scan check sales.written id between 8 and 11 OK
Q1 bob scan read sales.written master-1 id,name $ OK
Q3 eve scan check sales.written DENIED`
	var queries []string
	for i, d := range []*daemontest.Daemon{s.reader, s.daemon} {
		want := strings.ReplaceAll([]string{wantOfReader, wantOfDaemon}[i], "$", "name=MASK id between 8 and 11")
		if got := summary(d.Audit(), &queries); got != want {
			t.Errorf("the audit log has:\n%s\nwant:\n%s", got, want)
		}
		wantWhy(t, d, "no policy leaves select on any column")
	}
	wantWhy(t, s.reader, "the ticket is another user's")
	plan, opened := s.reader.Audit()[0], s.daemon.Audit()[1]
	if plan.RequestID != opened.RequestID || plan.Fingerprint != opened.Fingerprint || plan.Fingerprint == "" {
		t.Errorf("nothing ties %+v to %+v", plan, opened)
	}
	for _, l := range []audit.Line{plan, opened} {
		if len(l.Policies) != 3 || !strings.HasPrefix(l.PolicyVersion, "1-") {
			t.Errorf("got the policies %q at version %q", l.Policies, l.PolicyVersion)
		}
	}
}

func TestTheCatalogsRestrictionsAreAudited(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{}))
	s.withCatalog().Restrict("bob", written, "{"+idBelow3+", "+maskName+"}")
	s.start().as("bob").tickets(command(written))
	line := s.reader.Audit()[0]
	if got := fmt.Sprint(line.Masks, line.Policies); got != "[name=mask-alphanum] [policy.rules[2] allows it]" ||
		!strings.Contains(line.CatalogFilter, `"lt"`) {
		t.Errorf("got %s and the filter %s", got, line.CatalogFilter)
	}
}

func TestScansAreLimitedListedAndCanceled(t *testing.T) {
	t.Parallel()
	table := tabletest.Write(t, tabletest.Options{Files: 8, Rows: 1000, Padding: 1000, NoExpected: true})
	groups := certtest.File(
		t,
		`{"rootGroups": [{"name": "all", "hardConcurrencyLimit": 1, "maxQueued": 0, "softMemoryLimit": "100%"}],
		"selectors": [{"queryType": "SELECT", "group": "all"}]}`,
	)
	for words, limit := range map[string]string{
		"scans.max_running": "scans: {max_running: 1, wait: 1ms}",
		`"all"`:             fmt.Sprintf("resource_groups: {file: %q}", groups),
	} {
		s := newSite(t, table)
		s.more = limit
		ann, admin := s.start().as("ann"), pb.NewAdminServiceClient(s.reader.Conn())
		small, large := ann.tickets(
			command(written, `"endpoints": 1`, `"filter": "id = 0"`),
		), ann.tickets(
			command(written, `"endpoints": 1`),
		)

		// This stream stalls, since nobody reads it.
		stream, err := ann.client.DoGet(ann.ctx, large[0])
		testutil.Must(t, err)
		stalled, err := flight.NewRecordReader(stream)
		testutil.Must(t, err)
		_, err = ann.get(small...)
		wantFailure(t, err, fault.QueueFull, words)

		var work []*pb.Work
		daemontest.Await(t, "the scan is listed with its bytes", func() bool {
			listed, err := admin.ListWork(t.Context(), &pb.ListWorkRequest{})
			testutil.Must(t, err)
			work = listed.GetWork()
			return len(work) == 1 && work[0].GetBytes() > 0
		})
		if got := fmt.Sprintln(
			work[0].GetUser(),
			work[0].GetAction(),
			work[0].GetTable(),
		); got != "ann scan "+written+"\n" {
			t.Errorf("the work is %s", got)
		}
		_, err = admin.CancelWork(t.Context(), &pb.CancelWorkRequest{Id: work[0].GetId()})
		testutil.Must(t, err)
		for stalled.Next() {
			continue
		}
		wantFailure(t, stalled.Err(), fault.Canceled, "an administrator")
		daemontest.Await(t, "its place is free", func() bool {
			rows, err := ann.get(small...)
			return err == nil && len(rows) == 1
		})
	}
}

func TestDoctorFindsNoFaultInAReader(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{})).start()
	var steps []string
	doctor.Run(t.Context(), doctor.Options{ConfigFile: s.reader.Path(daemontest.ConfigFile)}, func(f doctor.Finding) {
		steps = append(steps, fmt.Sprint(f.Step, "=", f.Verdict))
	})
	if got := strings.Join(
		steps,
		" ",
	); strings.Contains(got, string(doctor.Fault)) ||
		!strings.HasSuffix(got, "route=skip status=ok") {
		t.Errorf("got %s", got)
	}
}

func TestEachProgramRefusesTheOthersConfig(t *testing.T) {
	t.Parallel()
	const readerConfig = "providers: {d: {type: upstream, address: \"unix:///none\"}}\n" +
		`policy: {rules: [{users: [root], actions: [admin]}]}` + "\n"
	for _, c := range []struct {
		isReader   bool
		yaml, want string
	}{
		{false, readerConfig + "catalog: {tables: {a.b: m.json}}", `"keyberg-table serve"`},
		{true, readerConfig, "has no catalog"},
		{true, readerConfig + "catalog: {url: \"ftp://host\"}", "thrift://"},
		{true, readerConfig + "catalog: {url: \"http://catalog.invalid\"}", "in the clear"},
		{true, readerConfig + "catalog: {tables: {a.b: m.json}, relocate: [x]}", "OLD=NEW"},
		{true, readerConfig + "catalog: {tables: {a.b: m.json}, properties: {s3.secret: x}}", "s3.endpoint"},
	} {
		d := daemontest.New(t, c.yaml)
		if c.isReader {
			d.Reader = tableserver.Start
		}
		if err := d.TryStart(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}
