package node

import (
	"context"
	"errors"
	"log/slog"

	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/gate/holders"
	"github.com/keyberg/keyberg/internal/service"
	"github.com/keyberg/keyberg/server"
)

// A purpose is what a node is built for.
type purpose int

const (
	serving purpose = iota
	// checking reads files, and neither calls nor changes anything.
	checking
	// explaining asks the directory, Ranger and the KMS, and changes nothing.
	explaining
)

// newInspected returns a node that never listens, and so needs only the shared sections.
func newInspected(cfg *config.Shared, newKMS NewKMS, logger *slog.Logger, purpose purpose) (*Node, error) {
	shared := Config{Shared: cfg, Adopt: func(*service.Service) {}}
	return newNode(Program{NewKMS: newKMS}, shared, Options{Logger: logger}, purpose)
}

// Check reports whether a node could be built from cfg. It reads the files
// that cfg names, but changes nothing and calls no KMS.
func Check(cfg *config.Shared, newKMS NewKMS) error {
	n, err := newInspected(cfg, newKMS, slog.New(slog.DiscardHandler), checking)
	if err != nil {
		return err
	}
	if cfg.Audit != nil && cfg.Audit.Path != config.Stdout {
		err = audit.CheckFile(cfg.Audit.Path)
	}
	return errors.Join(err,
		server.Check(cfg.Listen), n.startTracing(), n.openResourceGroups(), n.apply(n.initial), n.close())
}

// WithGate calls use with the gate that cfg would give a node, but for its audit log and
// resource groups. Nothing listens. Its index knows no key, and neither reads nor writes the daemon's state.
func WithGate(cfg config.Program, newKMS NewKMS, logger *slog.Logger, use func(*gate.Gate) error) error {
	n, err := newInspected(cfg.Common(), newKMS, logger, explaining)
	if err != nil {
		return err
	}
	if daemon, ok := cfg.(*config.Daemon); ok && daemon.Catalog.IsOn() {
		n.index, err = holders.Open(context.Background(), holders.Options{Store: noState{}, Logger: logger})
	}
	if err == nil {
		err = n.apply(n.initial)
	}
	if err == nil {
		err = use(n.service.Load().Gate)
	}
	return errors.Join(err, n.close())
}

// noState is the store of an index that never runs.
type noState struct{}

var errNoState = errors.New("only a running daemon has the index's state")

func (noState) Changes(context.Context) ([]holders.Fact, error)  { return nil, nil }
func (noState) Put(context.Context, []holders.Fact) error        { return errNoState }
func (noState) Document(context.Context, string) ([]byte, error) { return nil, errNoState }
