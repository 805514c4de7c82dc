package config

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/keyberg/keyberg/internal/base/livefile"
	"github.com/keyberg/keyberg/internal/base/postgres"
	"github.com/keyberg/keyberg/internal/gate/resourcegroups/store"
)

// ResourceGroups says where the resource groups are: in File or in Postgres.
type ResourceGroups struct {
	File     string    `yaml:"file"`
	Postgres *Postgres `yaml:"postgres"`
	// Check fills in those of the times that are left out.
	Refresh  time.Duration `yaml:"refresh" zero:"must be more than 0"`
	MaxStale time.Duration `yaml:"max_stale" zero:"must be at least twice refresh"`
	// MaxWait is the longest that a request stays in a queue.
	MaxWait time.Duration `yaml:"max_wait" zero:"must be more than 0; for no queue, give a group maxQueued: 0"`
}

// Check refuses a section that names no single store, or times that could not work.
func (r *ResourceGroups) Check() error {
	r.Refresh = cmp.Or(r.Refresh, time.Second)
	r.MaxStale = cmp.Or(r.MaxStale, livefile.DefaultMaxStale)
	r.MaxWait = cmp.Or(r.MaxWait, 10*time.Second)
	switch {
	case (r.File == "") == (r.Postgres == nil):
		return errors.New("give either file or postgres, as in {file: resource-groups.json}")
	case r.MaxStale < 2*r.Refresh:
		return errors.New("max_stale must be at least twice refresh, or requests would fail between two loads")
	}
	return nil
}

// Options returns what opens the store.
func (r *ResourceGroups) Options() store.Options {
	options := store.Options{File: r.File, Refresh: r.Refresh, MaxStale: r.MaxStale}
	if r.Postgres != nil {
		options.Postgres = store.Postgres(*r.Postgres)
	}
	return options
}

// Postgres is a database with Trino's tables.
type Postgres store.Postgres

// Check refuses an incomplete section.
func (p *Postgres) Check() error {
	if err := postgres.CheckURL(p.URL); err != nil {
		return fmt.Errorf("url: %w", err)
	}
	if p.Environment == "" {
		return errors.New("environment is missing; " +
			"give Trino's node.environment to share its groups, or any other name")
	}
	return nil
}
