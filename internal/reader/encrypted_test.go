package reader_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const (
	cards      = "sales.cards"
	notVisible = "or there is none"
)

// encryptedSite also has sales.copy, which is the table's metadata.json from before it had a snapshot.
func encryptedSite(t *testing.T) *site {
	table := tabletest.Golden(t)
	s := newSite(t, table)
	s.tables = "sales.*"
	s.catalog = fmt.Sprintf("tables: {%s: %q, sales.copy: %q}",
		cards, table.MetadataPath(), table.Dir+"/metadata/v1.metadata.json")
	s.name = cards
	return s
}

func TestEncryptedMetadataIsOpenedOnlyForAnAllowedScan(t *testing.T) {
	s := encryptedSite(t).start()
	wantFailure(t, s.as("cy").refusal(command(cards)), fault.Denied, notVisible)
	wantRows(t, s.as("cy").listing())
	if lines := s.daemon.Audit(); slices.ContainsFunc(lines, func(l audit.Line) bool { return l.Fingerprint != "" }) {
		t.Errorf("the daemon was asked for a key for a user who may not scan: %+v", lines)
	}
	// Bob may scan, but only under a catalog's restrictions, and this reader has none.
	wantFailure(t, s.as("bob").refusal(command(cards)), fault.Denied, notVisible)

	ann := s.as("ann")
	wantRows(t, ann.rows(command(cards)), "1 ann", "2 bob")
	wantRows(t, ann.listing(), cards+" id customer")
}

func TestACopyOfEncryptedMetadataShowsNoColumns(t *testing.T) {
	s := encryptedSite(t).underRanger(rangertest.On(cards).Filter("id > 1", "bob")).start()
	bob := s.as("bob")
	wantRows(t, bob.rows(command(cards)), "2 bob")
	wantFailure(t, bob.refusal(command("sales.copy")), fault.Denied, notVisible)
	wantFailure(t, bob.refusal(command("sales.copy", `"snapshot": "a-tag"`)), fault.Denied, notVisible)
	wantWhy(t, s.reader, `filters the rows of "sales.cards"`)
}

func TestEncryptedMetadataThatWasChangedIsRefused(t *testing.T) {
	s := encryptedSite(t).start()
	stored := testutil.Value(os.ReadFile(s.table.MetadataPath()))
	_, plaintext := s.table.ReadMetadata(t)
	for words, content := range map[string][]byte{
		"fails authentication": stored[:len(stored)-1], "though it has the property": plaintext,
	} {
		testutil.Must(t, os.WriteFile(s.table.MetadataPath(), content, 0o600))
		wantFailure(t, s.as("ann").refusal(command(cards)), fault.FileFailed, "cannot be read")
		wantLogged(t, s.reader, words)
		wantFailure(t, s.as("cy").refusal(command(cards)), fault.Denied, notVisible)
	}
}
