package reader_test

import (
	"bytes"
	"encoding/base64"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

func TestATicketHoldsForItsUserAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{Snapshots: 2})).underRanger(maskedAndFiltered()...).start()
	ann, bob := s.as("ann"), s.as("bob")
	ticket := ann.tickets(command(written, `"endpoints": 1`))[0].GetTicket()
	refused := func(u user, sealed []byte, reason fault.Reason, words string) {
		t.Helper()
		rows, err := u.get(&flight.Ticket{Ticket: sealed})
		wantRows(t, rows)
		wantFailure(t, err, reason, words)
	}
	refused(bob, ticket, fault.Denied, "another user's")
	refused(
		bob,
		bytes.Replace(ticket, []byte(`"ann"`), []byte(`"bob"`), 1),
		fault.InvalidRequest,
		"not one that GetFlightInfo gave",
	)
	for _, change := range [][2]string{
		{`"1002"`, `"1001"`},
		{`"nonce":"`, `"nonce":"A`},
		{`"expires":"2`, `"expires":"3`},
		{`"endpoints":1`, `"endpoints":0`},
	} {
		refused(
			ann,
			bytes.Replace(ticket, []byte(change[0]), []byte(change[1]), 1),
			fault.InvalidRequest,
			"not one that GetFlightInfo gave",
		)
	}
	for _, garbage := range [][]byte{nil, []byte(written), ticket[:len(ticket)-1], ticket[:40]} {
		refused(ann, garbage, fault.InvalidRequest, "not one that GetFlightInfo gave")
	}

	for _, file := range s.table.Files(t) {
		key := file.Key.Bytes.Reveal()
		for _, secret := range [][]byte{
			key, []byte(base64.RawStdEncoding.EncodeToString(key)),
			[]byte("warehouse"), []byte(".parquet"), []byte(".avro"),
		} {
			if bytes.Contains(ticket, secret) {
				t.Errorf("the ticket shows something of %s", file.Path)
			}
		}
	}
}

func TestATicketKeepsItsSnapshotAndMeetsTodaysPolicy(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{Snapshots: 2, Files: 20, Rows: 2})).underRanger().start()
	tickets := s.as("bob").tickets(command(written))
	s.table.EditMetadata(t, func(metadata map[string]any) {
		metadata["current-snapshot-id"], metadata["refs"], metadata["snapshot-log"] = 1001, nil, nil
	})
	wantRows(t, s.as("bob").rows(command(written)), plainRows(0, 40)...)

	var rows []string
	for _, ticket := range tickets {
		part, err := s.at(s.replica(), "bob").get(ticket)
		testutil.Must(t, err)
		if len(part) == 80 {
			t.Error("one endpoint has all the rows")
		}
		rows = append(rows, part...)
	}
	slices.Sort(rows)
	wantRows(t, rows, plainRows(0, 80)...)

	s.changePolicies(maskedAndFiltered()...)
	rows, err := s.as("bob").get(tickets...)
	testutil.Must(t, err)
	wantRows(t, rows, "8 xxx-n", "9 xxx-n", "10 xxx-nn", "11 xxx-nn")
	s.changePolicies(rangertest.On(written+".name").Deny("select", "bob"))
	_, err = s.as("bob").get(tickets...)
	wantFailure(t, err, fault.InvalidRequest, `"name"`)
	s.changePolicies(rangertest.On(written+".*").Deny("select", "bob"))
	_, err = s.as("bob").get(tickets...)
	wantFailure(t, err, fault.Denied, "may not scan")
}

func TestATicketEndsWithItsLifetimeOrItsSchema(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{})).start()
	ann := s.as("ann")
	s.more = "scans: {ticket_lifetime: 1ns}"
	_, err := ann.get(s.at(s.replica(), "ann").tickets(command(written))...)
	wantFailure(t, err, fault.InvalidRequest, "has expired")

	tickets := ann.tickets(command(written))
	edit := func(change func(fields []any) []any) {
		s.table.EditMetadata(t, func(metadata map[string]any) {
			schema := metadata["schemas"].([]any)[0].(map[string]any)
			schema["fields"], metadata["last-column-id"] = change(schema["fields"].([]any)), 3
		})
	}
	edit(func(fields []any) []any {
		return append(fields, map[string]any{"id": 3, "name": "added", "type": "int", "required": false})
	})
	rows, err := ann.get(tickets...)
	testutil.Must(t, err)
	wantRows(t, rows, plainRows(0, 10)...)
	edit(func(fields []any) []any {
		fields[1].(map[string]any)["id"], fields[2].(map[string]any)["id"] = 3, 2
		return fields
	})
	_, err = ann.get(tickets...)
	wantFailure(t, err, fault.InvalidRequest, "columns have changed")
}
