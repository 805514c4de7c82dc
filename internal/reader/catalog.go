package reader

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/lake/catalog"
)

func optionsOf(cfg *config.Catalog) (catalog.Options, error) {
	opts := catalog.Options{Catalog: cfg.URL, Insecure: cfg.Insecure, REST: catalog.REST{
		Warehouse: cfg.Warehouse, CAFile: cfg.CAFile,
		TokenFile: cfg.TokenFile, CredentialFile: cfg.CredentialFile, TokenURL: cfg.TokenURL,
		Scope: cfg.Scope, Audience: cfg.Audience, Resource: cfg.Resource,
		SigningName: cfg.SigningName, SigningRegion: cfg.SigningRegion,
	}}
	opts.JDBC = catalog.JDBC{CatalogName: cfg.Name, PasswordFile: cfg.PasswordFile}
	for name, value := range cfg.Headers {
		opts.Headers = append(opts.Headers, name+"="+value)
	}
	for name, value := range cfg.Properties {
		opts.Properties = append(opts.Properties, name+"="+value)
	}
	for _, relocation := range cfg.Relocate {
		if err := opts.Relocations.Add(relocation); err != nil {
			return opts, fmt.Errorf("relocate: %w", err)
		}
	}
	return opts, nil
}

// login returns the options for asking the catalog in this call.
func (c *call) login(ctx context.Context) (catalog.Options, error) {
	opts, err := optionsOf(c.catalog)
	opts.Clients = &c.stores
	opts.Logins = &c.logins
	switch actor := c.Actor(); c.catalog.Login {
	case config.Forward:
		// An engine's token would bring the engine's restrictions, not its user's.
		sent := metadata.ValueFromIncomingContext(ctx, "authorization")
		if !strings.HasPrefix(actor.Caller, "jwt:") || len(sent) != 1 {
			return opts, fault.Denied.Errorf(
				"the catalog is asked with the user's own bearer token, and %s has brought none; "+
					"send it, or have the server use catalog.login: exchange", c.Caller())
		}
		_, token, _ := strings.Cut(sent[0], " ")
		opts.Token = strings.TrimSpace(token)
	case config.Exchange:
		opts.ExchangeFor = actor.User
		if actor.User == "" {
			return opts, fault.Denied.Errorf(
				"the catalog is asked as a user, and %s is none; name one, or add a policy.user_mapping", c.Caller())
		}
	}
	return opts, err
}

func (c *call) find(ctx context.Context, name string) (*catalog.Found, error) {
	opts, err := c.login(ctx)
	if err != nil {
		return nil, err
	}
	where := name
	if opts.Catalog == "" {
		where = string(c.catalog.Tables[name])
		if where == "" {
			return nil, c.deny(name, "it is not under catalog.tables")
		}
	}
	found, err := catalog.Find(ctx, where, opts)
	if errors.Is(err, catalog.ErrNoTable) || errors.Is(err, catalog.ErrServerPlanning) {
		return nil, c.deny(name, err.Error())
	} else if err != nil {
		return nil, c.logAndRedact(ctx, fault.GateUnavailable, name, "the catalog cannot be asked", err)
	}
	return found, nil
}

// candidates returns, sorted, the names that some key's tables may stand for.
func (c *call) candidates(ctx context.Context) ([]string, error) {
	opts, err := c.login(ctx)
	if err != nil {
		return nil, err
	}
	if opts.Catalog == "" {
		return slices.Sorted(maps.Keys(c.catalog.Tables)), nil
	}
	var names, wild []string
	for _, pattern := range c.svc.Gate.Routes().AllTables() {
		if strings.Contains(pattern, "*") {
			wild = append(wild, pattern)
		} else {
			names = append(names, pattern)
		}
	}
	if len(wild) > 0 {
		listed, err := catalog.List(ctx, opts, wild)
		if errors.Is(err, catalog.ErrNoTable) {
			c.logger.Info("the catalog refused a listing", "user", c.user(), "request_id", c.Caller().RequestID,
				"why", err)
		} else if err != nil {
			return nil, c.logAndRedact(ctx, fault.GateUnavailable, "*", "the catalog cannot be asked", err)
		}
		listed = slices.DeleteFunc(listed, func(name string) bool { return checkName(name) != nil })
		names = append(names, listed...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
