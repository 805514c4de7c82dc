package daemon

import (
	"cmp"
	"fmt"
	"time"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/hub"
	"github.com/keyberg/keyberg/providers"
	"github.com/keyberg/keyberg/providers/keyring"
	"github.com/keyberg/keyberg/providers/vault"
)

func newProvider(p config.Provider) (providers.Provider, error) {
	switch p.Type {
	case config.Keyring:
		return keyring.New(string(p.Path))
	case config.Vault:
		return vault.New(vaultOptions(p))
	}
	return nil, fmt.Errorf("unknown type %q", p.Type)
}

func vaultOptions(p config.Provider) vault.Options {
	opts := vault.Options{
		Address: p.Address, Mount: p.Mount,
		Token: string(p.Token.Reveal()), TokenFile: string(p.TokenFile),
	}
	return opts
}

func newReplicas(p config.Provider) (*hub.Replicas, error) {
	tls := client.TLS{CAFile: string(p.TLS.CAFile), CertFile: string(p.TLS.CertFile), KeyFile: string(p.TLS.KeyFile), ServerName: p.TLS.ServerName}
	return hub.NewReplicas(p.Addresses, client.Config{TLS: tls, TokenFile: string(p.TokenFile)}, cmp.Or(p.Rebalance, 2*time.Minute))
}
