// Package tableserver is what "keyberg-table serve" runs: a node, to which it adds the
// catalog and Arrow Flight. It has no KMS provider and no API for keys.
package tableserver

import (
	"github.com/keyberg/keyberg/internal/app/node"
	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/reader"
	"github.com/keyberg/keyberg/internal/service"
	"github.com/keyberg/keyberg/server"
)

// Start builds the server and opens its listeners. The caller must then call Serve.
func Start(cfg *config.Reader, opts node.Options) (*node.Node, error) {
	tables := reader.New(cfg.Scans, opts.Logger)
	first, err := nodeConfig(cfg, tables)
	if err != nil {
		return nil, err
	}
	desc, handler := tables.Flight()
	flight := server.API{Desc: desc, Handler: handler, Action: func(string) policy.Action { return policy.Scan }}
	return node.Start(node.Program{
		Parse: func(file config.File) (node.Config, error) {
			cfg, err := config.ParseReader(file)
			if err != nil {
				return node.Config{}, err
			}
			return nodeConfig(cfg, tables)
		},
		APIs: func(func() *service.Service) []server.API { return []server.API{flight} },
	}, first, opts)
}

func nodeConfig(cfg *config.Reader, tables *reader.Reader) (node.Config, error) {
	if err := reader.CheckCatalog(&cfg.Catalog); err != nil {
		return node.Config{}, err
	}
	return node.Config{
		Shared: cfg.ForGate(),
		Fixed:  map[string]any{"scans": cfg.Scans},
		Adopt:  func(svc *service.Service) { tables.Configure(svc, &cfg.Catalog) },
	}, nil
}
