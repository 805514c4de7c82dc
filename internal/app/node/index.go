package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/gate/holders"
	"github.com/keyberg/keyberg/internal/gate/holders/fromlake"
	"github.com/keyberg/keyberg/internal/gate/holders/state"
)

// openStateWithin bounds how long the start waits for the state.
const openStateWithin = time.Minute

// openIndex is for the start alone: what the index has seen must outlast a reload. It does not call the catalog.
func (n *Node) openIndex() error {
	cfg := n.initial.Index
	if !cfg.IsOn() {
		return nil
	}
	opts, err := cfg.Options()
	if err != nil {
		return fmt.Errorf("catalog: %w", err)
	}
	n.catalog = fromlake.New(opts)
	logger := n.opts.Logger.With("source", "catalog")
	if err := n.openState(cfg.State, logger); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), openStateWithin)
	defer cancel()
	n.index, err = holders.Open(ctx, holders.Options{
		Catalog: n.catalog, Store: n.state, Logger: logger,
		Poll: cfg.Poll, MaxStale: cfg.MaxStale, RenameGrace: cfg.RenameGrace,
	})
	return err
}

// checkIndexFor refuses a reloaded config whose policies rely on an index that is not running.
func (n *Node) checkIndexFor(cfg Config) error {
	if cfg.Index.IsOn() && n.index == nil {
		return errors.New("it adds a catalog, on which its policies may rely; restart the daemon")
	}
	return nil
}

// A stateStore is a file or a database.
type stateStore interface {
	holders.Store
	io.Closer
}

func (n *Node) openState(cfg config.State, logger *slog.Logger) error {
	var opened stateStore
	var err error
	if cfg.Postgres != nil {
		opened, err = state.OpenPostgres(state.PostgresOptions(*cfg.Postgres), logger)
	} else {
		opened, err = state.OpenFile(cfg.File, logger)
	}
	if err == nil {
		n.state = opened
	}
	return err
}

func (n *Node) closeIndex() error {
	if n.catalog != nil {
		n.catalog.Close()
	}
	if n.state == nil {
		return nil
	}
	return n.state.Close()
}
