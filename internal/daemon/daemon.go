// Package daemon is the one place where the parts are wired together.
//
// [Start] builds a daemon from its config and opens its listeners, and
// [Daemon.Serve] runs it. No part finds another by itself.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/keyberg/keyberg/cache"
	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/service"
	"github.com/keyberg/keyberg/internal/stream"
	"github.com/keyberg/keyberg/server"
)

// Options are what a daemon takes from its process.
type Options struct {
	Logger *slog.Logger
	// Stdout gets the audit log if the config says so.
	Stdout io.Writer
}

// A Daemon has its listeners open.
type Daemon struct {
	config    *config.Config
	service   *service.Service
	server    *server.Server
	auditFile *os.File
}

// Check reports whether a daemon could be built from cfg. It reads the files
// that cfg names, but changes nothing and calls no KMS.
func Check(cfg *config.Config) error {
	_, err := newService(cfg)
	return err
}

// Start builds a daemon and opens its listeners. The caller must then call Serve.
func Start(cfg *config.Config, opts Options) (*Daemon, error) {
	svc, err := newService(cfg)
	if err != nil {
		return nil, err
	}
	d := &Daemon{config: cfg, service: svc}
	if err := d.openAudit(opts); err != nil {
		return nil, err
	}
	if d.server, err = server.New(cfg.Listen, svc, opts.Logger); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

// Addresses returns where the daemon listens, in the config's order.
func (d *Daemon) Addresses() []string { return d.server.Addresses() }

// Serve serves until ctx ends, drains, and wipes its keys.
func (d *Daemon) Serve(ctx context.Context) error {
	return errors.Join(d.server.Serve(ctx, d.config.DrainTimeout), d.close())
}

func newService(cfg *config.Config) (*service.Service, error) {
	c, err := cache.New(cache.Options{TTL: cfg.Cache.TTL, MaxEntries: cfg.Cache.MaxEntries})
	if err != nil {
		return nil, err
	}
	router, providers, err := newRouter(cfg, c)
	if err != nil {
		return nil, err
	}
	return &service.Service{
		Gate:      &gate.Gate{Policy: cfg.Policy, Spellings: router.Spellings},
		Keys:      router,
		Cache:     c,
		Budget:    stream.NewBudget(int64(cfg.Streams.Memory), cfg.Streams.Wait),
		Providers: providers,
		Started:   time.Now(),
	}, nil
}

func (d *Daemon) openAudit(opts Options) (err error) {
	if d.config.Audit == nil {
		return nil
	}
	out := opts.Stdout
	if path := d.config.Audit.Path; path != config.Stdout {
		if d.auditFile, err = os.OpenFile(string(path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
			return fmt.Errorf("open the audit log: %w", err)
		}
		out = d.auditFile
	}
	d.service.Gate.Audit = audit.New(out, opts.Logger)
	return nil
}

func (d *Daemon) close() (err error) {
	d.service.Cache.Purge()
	if log := d.service.Gate.Audit; log != nil {
		err = log.Close()
	}
	if d.auditFile != nil {
		err = errors.Join(err, d.auditFile.Close())
	}
	return err
}
