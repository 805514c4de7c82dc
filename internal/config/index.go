package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/keyberg/keyberg/internal/base/livefile"
	"github.com/keyberg/keyberg/internal/base/postgres"
	"github.com/keyberg/keyberg/internal/gate/holders/fromlake"
	"github.com/keyberg/keyberg/internal/lake"
	"github.com/keyberg/keyberg/internal/lake/storage"
)

// defaultStateFile does not follow the config's name, or a renamed config would lose the state.
const defaultStateFile = "catalog.state"

// An Index is the daemon's catalog section, from which it learns which tables hold each key.
type Index struct {
	Catalog
	// Unchecked, which stands alone, has each key decided by all the tables of its route.
	Unchecked bool `yaml:"unchecked"`
	// Locations are the folders in which metadata is read. A Hadoop warehouse is its own.
	Locations []Location `yaml:"locations"`
	// Check fills in the rest where it is left out.
	MaxMetadata Size          `yaml:"max_metadata" zero:"must be more than 0"`
	Poll        time.Duration `yaml:"poll" zero:"must be more than 0"`
	MaxStale    time.Duration `yaml:"max_stale" zero:"must be at least twice poll"`
	RenameGrace time.Duration `yaml:"rename_grace" zero:"must be more than 0"`
	State       State         `yaml:"state"`
}

// IsOn reports whether the daemon keeps an index. The section may be nil.
func (x *Index) IsOn() bool { return x != nil && !x.Unchecked }

func (x *Index) startPathsFrom(dir string) {
	if !x.Unchecked && x.State == (State{}) {
		x.State.File = filepath.Join(dir, defaultStateFile)
	}
}

// Check refuses settings that do not go together.
func (x *Index) Check() error {
	if x.Unchecked {
		if !reflect.DeepEqual(*x, Index{Unchecked: true}) {
			return errors.New("with unchecked: true no catalog is asked; remove it, or the other settings")
		}
		return nil
	}
	if x.Login != "" && x.Login != Own {
		return errors.New("the daemon asks the catalog as itself; remove login, and give it " +
			"a token_file, credential_file or signing_name if the catalog needs one")
	}
	if x.isREST() {
		x.Login = Own
	}
	x.MaxMetadata = cmp.Or(x.MaxMetadata, 64<<20)
	x.Poll = cmp.Or(x.Poll, 30*time.Second)
	x.MaxStale = cmp.Or(x.MaxStale, livefile.DefaultMaxStale)
	x.RenameGrace = cmp.Or(x.RenameGrace, 10*time.Minute)
	switch {
	case x.MaxStale < 2*x.Poll:
		return errors.New("max_stale must be at least twice poll, or keys would be withheld between two readings")
	case x.MaxMetadata > lake.MaxMetadataSize:
		return fmt.Errorf("max_metadata must be at most %dMiB", lake.MaxMetadataSize>>20)
	}
	if err := x.Catalog.Check(); err != nil {
		return err
	}
	opts, err := x.Options()
	if err != nil {
		return err
	}
	return cmp.Or(opts.Lake.Check(), x.checkLocations(opts.Lake.Locations))
}

func (x *Index) checkLocations(locations []string) error {
	switch {
	case x.URL == "" && len(locations) > 0:
		return errors.New("locations are for the files that a catalog names, and tables has the files themselves")
	case x.URL != "" && len(locations) == 0 && !x.isREST():
		return errors.New("locations is missing; this catalog names files that its users choose, " +
			`so list the folders that the daemon may read, as in locations: ["s3://lake/warehouse"]`)
	}
	for i, location := range locations {
		if err := storage.CheckLocation(location); err != nil {
			return at(fmt.Sprintf("catalog.locations[%d]", i), err)
		}
	}
	return nil
}

// Options returns what opens the catalog.
func (x *Index) Options() (fromlake.Options, error) {
	lakeOptions, err := x.Catalog.Options()
	lakeOptions.MaxMetadata = int64(x.MaxMetadata)
	if lakeOptions.IsWarehouse() {
		lakeOptions.Locations = []string{x.URL}
	}
	for _, location := range x.Locations {
		lakeOptions.Locations = append(lakeOptions.Locations, string(location))
	}
	opts := fromlake.Options{Lake: lakeOptions, Tables: map[string]string{}}
	for name, path := range x.Tables {
		opts.Tables[name] = string(path)
	}
	return opts, err
}

// State says where the index keeps what it must remember: in File or in Postgres.
type State struct {
	File     string         `yaml:"file"`
	Postgres *StateDatabase `yaml:"postgres"`
}

// Check refuses a section that names no single store.
func (s *State) Check() error {
	if (s.File == "") == (s.Postgres == nil) {
		return errors.New("give either file or postgres, as in {file: /var/lib/keyberg/catalog.state}")
	}
	return nil
}

// A StateDatabase is one that replicas share.
type StateDatabase struct {
	URL          string `yaml:"url"`
	PasswordFile string `yaml:"password_file"`
	// Insecure allows a connection without TLS to a host that is not loopback.
	Insecure bool `yaml:"insecure"`
}

// Check refuses a URL that cannot work.
func (d *StateDatabase) Check() error {
	_, err := postgres.Config("url", d.URL, d.Insecure)
	return err
}

// checkIndex refuses policies on tables that nothing ties to the keys, and the reverse.
func (c *Daemon) checkIndex() error {
	routed := slices.IndexFunc(c.Keys, func(r Route) bool { return len(r.Tables) > 0 })
	if c.Catalog != nil && routed < 0 {
		return at("catalog", errors.New(`no route has tables, so the daemon has no use for a catalog; add tables `+
			`to a route under keys, or, if this config is the reader's, run "keyberg-table serve"`))
	}
	if c.Policy == nil {
		return nil
	}
	if c.Policy.Ranger != nil && routed >= 0 && c.Catalog == nil {
		return at(fmt.Sprintf("keys[%d].tables", routed), errors.New(
			"Ranger decides by table, and nothing tells the daemon which table a key belongs to; "+
				`add catalog: {url: "https://…"}, or catalog: {unchecked: true} to go on trusting this list`))
	}
	for i, rule := range c.Policy.Rules {
		if len(rule.Tables) > 0 && !c.Catalog.IsOn() {
			return at(fmt.Sprintf("policy.rules[%d].tables", i), errors.New(
				"the daemon can tell a key's table only from a catalog; "+
					`add catalog: {url: "https://…"} and tables to the key's route, or name keys in the rule`))
		}
	}
	return nil
}
