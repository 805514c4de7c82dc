package reader_test

import (
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/testing/catalogtest"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
)

const nested = "sales.eu.written"

func pathOf(parts ...string) *flight.FlightDescriptor {
	return &flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: parts}
}

// nestedSite has its table in a namespace of two levels, in a catalog where the reader logs in by OAuth.
func nestedSite(t *testing.T, tables string) (*site, *catalogtest.Catalog) {
	s := newSite(t, tabletest.Write(t, tabletest.Options{Rows: 3}))
	c := catalogtest.Start(t)
	c.Register(nested, s.table.MetadataPath())
	c.AddClient("reader", "dummy", "PRINCIPAL_ROLE:ALL")
	s.tables = tables
	s.name = nested
	s.catalog = fmt.Sprintf(`url: %q, login: own, credential_file: %q, scope: "PRINCIPAL_ROLE:ALL"`,
		c.URL, certtest.File(t, "reader:dummy"))
	return s, c
}

func TestANamespaceOfSeveralLevels(t *testing.T) {
	t.Parallel()
	s, c := nestedSite(t, "sales.eu.*")
	ann := s.start().as("ann")
	wantRows(t, ann.listing(), nested+" id name")
	wantRows(t, ann.rows(command(nested)), plainRows(0, 3)...)
	wantRows(t, ann.rows(pathOf("sales", "eu", "written")), plainRows(0, 3)...)
	wantFailure(t, ann.refusal(pathOf("sales.eu", "written")), fault.InvalidRequest, "holds a dot")
	wantFailure(t, ann.refusal(pathOf("sales", "eu.written")), fault.InvalidRequest, "holds a dot")
	if c.Logins() != 1 {
		t.Errorf("the reader logged in %d times", c.Logins())
	}
}

func TestAStarDoesNotReachIntoANamespace(t *testing.T) {
	t.Parallel()
	s, c := nestedSite(t, "sales.*")
	ann := s.start().as("ann")
	wantRows(t, ann.listing())
	wantFailure(t, ann.refusal(command(nested)), fault.Denied, "may not scan")
	if loads := c.Loads(); len(loads) > 0 {
		t.Errorf("the table was loaded as %q", loads)
	}
}

func TestRangersDatabaseIsTheWholeNamespace(t *testing.T) {
	t.Parallel()
	s, _ := nestedSite(t, "sales.eu.*")
	s.underRanger(
		rangertest.OnNested("sales.eu", "*.*").Allow("select", "bob"),
		rangertest.OnNested("sales.eu", "written").Filter("id > 1", "bob"),
	).start()
	wantRows(t, s.as("bob").rows(command(nested)), plainRows(2, 3)...)
	// She may select all of the database sales.
	wantFailure(t, s.as("ann").refusal(command(nested)), fault.Denied, "may not scan")
}

// The name sales.eu.written may have been meant as the table eu.written in an engine's catalog "sales".
func TestACatalogsNameBeforeATableLiftsNoRestriction(t *testing.T) {
	t.Parallel()
	s, _ := nestedSite(t, "sales.eu.*")
	s.underRanger(
		rangertest.On("*.*.*").Allow("select", "filtered", "masked", "hidden", "denied", "alike"),
		rangertest.On("eu.written").Filter("id > 1", "filtered"),
		rangertest.On("eu.written.name").Mask("MASK_HASH", "masked"),
		rangertest.On("eu.written.name").Deny("select", "hidden"),
		rangertest.On("eu.*.*").Deny("select", "denied"),
		rangertest.On("*.written").Filter("id > 1", "alike"),
		rangertest.OnNested("sales.eu", "*.*").Allow("select", "local"),
		rangertest.On("*.*.name").Deny("select", "local"),
	).start()
	for _, user := range []string{"filtered", "masked", "hidden", "denied"} {
		wantFailure(t, s.as(user).refusal(command(nested)), fault.Denied, "cannot be applied")
	}
	wantRows(t, s.as("local").listing(), nested+" id")
	wantRows(t, s.as("alike").rows(command(nested)), plainRows(2, 3)...)
}
