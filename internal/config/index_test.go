package config

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const withTables = minimal + `keys: [{match: a, provider: local, tables: ["sales.*"]}]` + "\n"

func TestTheDaemonsCatalogHasDefaults(t *testing.T) {
	f := fileOf(withTables + `catalog: {url: "https://catalog"}`)
	cfg, err := ParseEither(f)
	testutil.Must(t, err)
	c := cfg.(*Daemon).Catalog
	state := filepath.Join(testutil.Value(filepath.Abs(filepath.Dir(f.Path))), "catalog.state")
	if c.Poll != 30*time.Second || c.MaxStale != time.Hour || c.RenameGrace != 10*time.Minute ||
		c.Login != Own || c.State.File != state {
		t.Errorf("got %+v", c)
	}
}

func TestTheDaemonsCatalogIsChecked(t *testing.T) {
	const (
		ranger = "policy: {ranger: {file: f}}\n"
		rule   = "policy: {rules: [{users: [ann], tables: [sales.a], actions: [unwrap]}]}\n"
		rest   = `catalog: {url: "https://h", `
		hive   = `catalog: {url: "thrift://localhost", `
	)
	for text, want := range map[string]string{
		ranger:                                    "or catalog: {unchecked: true} to go on",
		ranger + "catalog: {unchecked: true}":     "",
		rule:                                      "policy.rules[0].tables: the daemon can tell",
		rule + "catalog: {unchecked: true}":       "only from a catalog",
		rule + "catalog: {tables: {sales.a: m}}":  "",
		"catalog:":                                "give either url",
		rest + "unchecked: true}":                 "remove it, or the other settings",
		rest + "login: forward}":                  "as itself",
		rest + "poll: 1h}":                        "twice poll",
		rest + "max_metadata: 1GiB}":              "at most 512MiB",
		rest + "state: {}}":                       "either file or postgres",
		rest + "state: {postgres: {url: x}}}":     "expected postgres://",
		`catalog: {url: "http://catalog"}`:        "insecure",
		`catalog: {url: "file:///warehouse"}`:     "",
		hive + "}":                                "locations is missing",
		hive + `locations: [lake, "s3a://lake"]}`: "",
		hive + `locations: ["hdfs://lake"]}`:      "catalog.locations[0]: ",
		hive + `locations: ["s3://lake/*"]}`:      "is no folder",
	} {
		_, err := ParseDaemon(fileOf(withTables + text))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	_, err := ParseDaemon(fileOf(minimal + rest + "}"))
	if err == nil || !strings.Contains(err.Error(), "no route has tables") {
		t.Errorf("a catalog without tables: got %v", err)
	}
}
