package daemon

import (
	"fmt"
	"maps"
	"slices"

	"github.com/keyberg/keyberg/cache"
	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/keys"
	"github.com/keyberg/keyberg/internal/service"
	"github.com/keyberg/keyberg/providers"
	"github.com/keyberg/keyberg/providers/keyring"
	"github.com/keyberg/keyberg/providers/vault"
)

func newRouter(cfg *config.Config, c *cache.Cache) (*keys.Router, []service.Provider, error) {
	var described []service.Provider
	byName := map[string]*keys.KMS{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Providers)) {
		provider, err := newProvider(cfg.Providers[name])
		if err != nil {
			return nil, nil, fmt.Errorf("provider %q: %w", name, err)
		}
		byName[name] = keys.NewKMS(name, provider, c, cfg.Cache.BranchLifetime)
		described = append(described, service.Provider{Name: name, Type: cfg.Providers[name].Type})
	}
	var routes []keys.Route
	for _, r := range cfg.Keys {
		routes = append(routes, keys.Route{Match: r.Match, KMS: byName[r.Provider], Key: r.Key, Mode: r.Wrap})
	}
	return keys.NewRouter(routes), described, nil
}

func newProvider(p config.Provider) (providers.Provider, error) {
	switch p.Type {
	case config.Keyring:
		return keyring.New(string(p.Path))
	case config.Vault:
		return vault.New(vault.Options{Address: p.Address, Mount: p.Mount, Token: string(p.Token.Reveal()), TokenFile: string(p.TokenFile)})
	}
	return nil, fmt.Errorf("unknown type %q", p.Type)
}
