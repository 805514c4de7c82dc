package config

import (
	"errors"

	"github.com/keyberg/keyberg/internal/secret"
)

// The types of provider.
const (
	Keyring = "keyring"
	Vault   = "vault"
)

// A Provider configures one KMS. A field's "for" tag lists the types that take it.
type Provider struct {
	Type string `yaml:"type" types:"keyring vault"`

	Path Path `yaml:"path" for:"keyring"`

	Address string `yaml:"address" for:"vault"`
	// Mount is "transit" if left out.
	Mount     string       `yaml:"mount" for:"vault"`
	Token     secret.Bytes `yaml:"token" for:"vault"`
	TokenFile Path         `yaml:"token_file" for:"vault"`
}

// Check refuses an incomplete provider.
func (p *Provider) Check() error {
	switch {
	case p.Type == Keyring && p.Path == "":
		return errors.New("path is missing; name the keyring file")
	case p.Type == Vault && p.Address == "":
		return errors.New("address is missing; write it as https://vault:8200")
	case p.Type == Vault && (p.Token.Len() == 0) == (p.TokenFile == ""):
		return errors.New("give either token_file or token")
	}
	return nil
}
