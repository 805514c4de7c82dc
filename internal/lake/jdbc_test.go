package lake_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keyberg/keyberg/internal/lake/catalog"
	"github.com/keyberg/keyberg/internal/testing/pgtest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// createV0 is the statement of Iceberg's JdbcCatalog.
const createV0 = `CREATE TABLE iceberg_tables(catalog_name VARCHAR(255) NOT NULL,
	table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
	metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000),
	PRIMARY KEY (catalog_name, table_namespace, table_name))`

func TestJDBC(t *testing.T) {
	db := pgtest.Start(t)
	opts := catalog.Options{Catalog: db.URL}
	wantNotFound(t, "db.t", opts, "search_path", false)
	db.Exec(createV0)
	wantAll(t, connect(t, opts), nil)
	db.Exec(`INSERT INTO iceberg_tables VALUES ('lake', 'db', 't', '/t'), ('lake', 'db.eu', 'u', '/u'),
		('lake', 'db', 'eu.u', '/dotted'), ('lake', '', 'top', '/top'), ('lake', 'db', 'o''k', '/quote')`)
	all := map[string]string{"db.t": "/t", "db.eu.u": "/u", `db."eu.u"`: "/dotted", "top": "/top", "db.o'k": "/quote"}
	check := func(t *testing.T, opts catalog.Options) {
		wantPath(t, "db.eu.u", opts, "/u")
		wantPath(t, "db.o'k", opts, "/quote")
		for _, name := range []string{"db.view", "db.%", "DB.T"} {
			wantNotFound(t, name, opts, "no such table", true)
		}
		wantList(t, opts, []string{"db.*"}, "db.o'k", "db.t")
		wantList(t, opts, []string{"*.*.*"}, "db.eu.u")
		s := connect(t, opts)
		wantAll(t, s, all)
		found, err := s.Find(t.Context(), catalog.Name{"db", "eu.u"})
		if err != nil || found.MetadataPath != "/dotted" {
			t.Errorf("by its parts the table is %+v, or %v", found, err)
		}
	}
	t.Run("schema V0", func(t *testing.T) { check(t, opts) })

	db.Exec(`ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5);
		UPDATE iceberg_tables SET iceberg_type = 'TABLE' WHERE table_name = 'u';
		INSERT INTO iceberg_tables VALUES ('lake', 'db', 'view', '/v', NULL, 'VIEW')`)
	t.Run("schema V1", func(t *testing.T) { check(t, opts) })

	db.Exec(`INSERT INTO iceberg_tables VALUES ('other', 'db', 't', '/other'), ('other', 'db', 'null', NULL)`)
	t.Run("several catalogs", func(t *testing.T) {
		opts := opts
		wantNotFound(t, "db.t", opts, `several catalogs, ["lake" "other"]`, false)
		opts.CatalogName = "lak"
		wantNotFound(t, "db.t", opts, `only of ["lake" "other"]`, false)
		opts.CatalogName = "other"
		wantPath(t, "db.t", opts, "/other")
		wantNotFound(t, "db.null", opts, "no metadata_location", false)
		opts.CatalogName = "lake"
		check(t, opts)
	})

	db.Exec(`CREATE SCHEMA ice; ALTER TABLE iceberg_tables SET SCHEMA ice;
		CREATE USER reader PASSWORD 'hunter2 @&+'; GRANT USAGE ON SCHEMA ice TO reader`)
	spark := "jdbc:postgresql://" + db.Address + "/postgres?user=reader&currentSchema=ice&tcpKeepAlive=true&password="
	opts = catalog.Options{Catalog: spark + "hunter2+@%26%2B", JDBC: catalog.JDBC{CatalogName: "lake"}}
	wantNotFound(t, "db.t", opts, "grant the user SELECT", false)
	db.Exec(`GRANT SELECT ON ice.iceberg_tables TO reader`)
	t.Run("Spark's URL", func(t *testing.T) { check(t, opts) })
	t.Run("passwords", func(t *testing.T) {
		opts := opts
		for _, opts.Catalog = range []string{
			spark + "hunter2", "postgres://reader:hunter2@" + db.Address + "/postgres?search_path=ice",
		} {
			opts.PasswordFile = ""
			_, err := catalog.Find(t.Context(), "db.t", opts)
			wantFailure(t, err, "password authentication failed", false)
			if strings.Contains(fmt.Sprint(err), "hunter2") {
				t.Errorf("%q quotes a password", err)
			}
			opts.PasswordFile = write(t, t.TempDir()+"/password", "hunter2 @&+\n")
			wantPath(t, "db.t", opts, "/t")
		}
	})
	t.Run("password files", func(t *testing.T) {
		db.Exec(`CREATE USER spaced PASSWORD ' pw ' IN ROLE reader`)
		opts := opts
		opts.Catalog = "postgres://spaced@" + db.Address + "/postgres?search_path=ice"
		for _, content := range []string{" pw ", "\ufeff pw \r\n\r\n", "\xff\xfe \x00p\x00w\x00 \x00\n\x00"} {
			opts.PasswordFile = write(t, t.TempDir()+"/password", content)
			wantPath(t, "db.t", opts, "/t")
		}
		opts.PasswordFile = write(t, t.TempDir()+"/password", " pw  \n")
		wantNotFound(t, "db.t", opts, "any space in a password file", false)
		for _, content := range []string{"", "\n", "spaced\n pw \n"} {
			opts.PasswordFile = write(t, t.TempDir()+"/password", content)
			wantNotFound(t, "db.t", opts, "the password on one line", false)
		}
	})
	t.Run("a listing needs no further query", func(t *testing.T) {
		db.Exec(`INSERT INTO ice.iceberg_tables SELECT 'lake', 'many', i, '/m' FROM generate_series(1, 10000) i`)
		s := connect(t, opts)
		tables, _, err := s.All(t.Context())
		testutil.Must(t, err)
		db.Stop()
		var found atomic.Int64
		count := func(_ context.Context, _ catalog.Name, _ *catalog.Found, err error) error {
			found.Add(1)
			return err
		}
		err = s.FindEach(t.Context(), tables, count)
		if err != nil || int(found.Load()) != 10000+len(all) {
			t.Errorf("found %d tables, and %v", found.Load(), err)
		}
		_, err = s.Find(t.Context(), catalog.Name{"db", "t"})
		wantFailure(t, err, "check the catalog's URL", false)
	})
}

func TestBadCatalogURLs(t *testing.T) {
	for address, want := range map[string]string{
		"postgres://me:hunter2@db.invalid/d":                         "--catalog-insecure",
		"jdbc:postgresql://db.invalid/d?password=hunter2":            "sslmode=verify-full",
		"jdbc:postgresql://db.invalid/d?ssl=true&sslmode=prefer":     "sslmode=verify-full",
		"jdbc:postgresql://db.invalid/d?ssl=true&password=hunter2":   "",
		"jdbc:postgresql://127.0.0.1/d?password=hunter2%":            "escaped",
		"jdbc:mysql://127.0.0.1/d?password=hunter2":                  "must be in PostgreSQL",
		"jdbc:postgresql://127.0.0.1/d;user=me;password=hunter2":     "a parameter of its own",
		"jdbc:postgresql://127.0.0.1/d&password=hunter2":             "a parameter of its own",
		"jdbc:postgresql://127.0.0.1/d?user=me?password=hunter2":     "a parameter of its own",
		"postgres://db.invalid;Password=hunter2":                     "a parameter of its own",
		"postgres://127.0.0.1/d?user=me,password=hunter2":            "a parameter of its own",
		"postgres://127.0.0.1/d?password=password%3Dhunter2":         "",
		"postgres://127.0.0.1/d?password=a&hunter2":                  "NAME=VALUE",
		"postgres://me:hunter2/x@127.0.0.1/d":                        "expected postgres://",
		"postgres://me:hunter2@127.0.0.1/d?sslmode=some":             "sslmode",
		"postgres://127.0.0.1/d?sslmode=verify-ca&sslrootcert=/none": "/none",
		"glue://eu-west-1":         "glue: alone",
		"glue":                     "glue: alone",
		"s3a://id:hunter2@bucket":  "s3://BUCKET/PATH",
		"file://host/warehouse":    "file:///PATH",
		"postgres://127.0.0.1/d\r": "line break",
		"file:///warehouse\t":      "space",
		"file:relative":            "file:///PATH",
		"/srv/warehouse":           "file://",
		"hdfs://name/warehouse":    "Hadoop warehouse",
	} {
		err := (&catalog.Options{Catalog: address}).Check()
		if want == "" {
			testutil.Must(t, err)
			continue
		}
		wantError(t, err, want)
		if strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%q quotes a secret", err)
		}
	}
	for want, opts := range map[string]catalog.Options{
		"for a JDBC catalog":   {Catalog: "glue:", JDBC: catalog.JDBC{CatalogName: "lake"}},
		"for a REST catalog":   {Catalog: "file:/w", REST: catalog.REST{Warehouse: "w"}},
		"for a Glue catalog":   {Catalog: "file:/w", Properties: []string{"glue.id=1"}},
		"the name of a region": {Catalog: "glue:", Properties: []string{"client.region=a.invalid/"}},
		"--catalog-insecure":   {Catalog: "glue:", Properties: []string{"glue.endpoint=http://glue.invalid"}},
	} {
		wantError(t, opts.Check(), want)
	}
}
