package doctor_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/keyberg/keyberg/internal/app/doctor"
	"github.com/keyberg/keyberg/internal/testing/catalogtest"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/pgtest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const withTables = `keys: [{match: a, provider: local, tables: ["sales.*", sails.orders]}]` + "\n"

func TestTheCatalogAndItsState(t *testing.T) {
	rest := catalogtest.Start(t)
	rest.Answer("sales.broken", `{"metadata-location": "x", "metadata": {}}`)
	d := daemontest.New(t, withTables+fmt.Sprintf("catalog: {url: %q}", rest.URL))
	// The other fault is that no daemon answers.
	examine(t, d, doctor.Options{}, 2, "ok catalog it lists 1 table", `warn catalog no table is named "sails.orders"`,
		"FAULT catalog sales.broken: the table cannot be read", "ok state ")
	if _, err := os.Stat(d.Path("catalog.state")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the doctor has made the state: %v", err)
	}

	d.Start()
	c := d.Client()
	daemontest.Await(t, "the catalog is read", func() bool {
		return testutil.Value(c.Status(t.Context())).GetIndex().GetReadTime() != nil
	})
	examine(t, d, doctor.Options{}, 1, "ok state ", "ok status the index", "warn status unreadable: sales.broken")

	d.Stop()
	rest.AddUser("keyberg", "dummy")
	testutil.Must(t, os.WriteFile(d.Path("catalog.state"), []byte("something else\n"), 0o600))
	examine(t, d, doctor.Options{}, 3, "FAULT catalog .*401", "FAULT state .*backup")
}

func TestAStateInPostgres(t *testing.T) {
	database := pgtest.Start(t)
	d := daemontest.Start(t, withTables+
		fmt.Sprintf(`catalog: {url: "file://$DIR", poll: 1m, state: {postgres: {url: %q}}}`, database.URL))
	examine(t, d, doctor.Options{}, 0, "ok state PostgreSQL")
	d.Stop()
	database.Stop()
	examine(t, d, doctor.Options{}, 2, "FAULT state ")
}
