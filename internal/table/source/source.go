// Package source finds a table's metadata, and opens its files wherever they are.
//
// Start with [Find]. The catalogs are asked directly, since iceberg-go's clients
// drop what matters here: Hive's hash of the metadata, and a REST catalog's read
// restrictions.
package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/wire"
)

// catalogTimeout bounds all that is asked of a catalog.
const catalogTimeout = time.Minute

// Iceberg's names for the settings that a user may give. None is a secret.
const (
	s3Endpoint  = "s3.endpoint"
	s3Region    = "s3.region"
	s3PathStyle = "s3.path-style-access"
	gcsHost     = "gcs.service.host"
	gcsNoAuth   = "gcs.no-auth"
)

var propertyNames = []string{s3Endpoint, s3Region, s3PathStyle, gcsHost, gcsNoAuth}

// Options say where to look.
type Options struct {
	// Catalog is a thrift, http or https URL. Without it a table is named by its metadata.json.
	Catalog string
	// TokenFile and Warehouse are for a REST catalog.
	TokenFile, Warehouse string
	// Properties are each NAME=VALUE, and override a catalog's.
	Properties []string

	relocations []relocation
}

// Check reports options that cannot work. It quotes no value, which may be a secret.
func (o *Options) Check() error {
	_, _, err := o.parse()
	return err
}

func (o *Options) parse() (catalog *url.URL, properties map[string]string, err error) {
	properties = map[string]string{}
	for _, property := range o.Properties {
		name, value, _ := strings.Cut(property, "=")
		switch {
		case !slices.Contains(propertyNames, name) || value == "":
			return nil, nil, fmt.Errorf("--property takes NAME=VALUE for one of %s; credentials come from the environment", strings.Join(propertyNames, ", "))
		case (name == s3PathStyle || name == gcsNoAuth) && value != "true" && value != "false":
			return nil, nil, fmt.Errorf("--property %s must be true or false", name)
		case name == s3Endpoint || name == gcsHost:
			if _, err := parseURL(name, value, "https", "http"); err != nil {
				return nil, nil, err
			}
		}
		properties[name] = value
	}
	if o.Catalog != "" {
		if catalog, err = parseURL("--catalog", o.Catalog, "thrift", "https", "http"); err != nil {
			return nil, nil, err
		}
	}
	switch isREST := catalog != nil && catalog.Scheme != "thrift"; {
	case !isREST && (o.TokenFile != "" || o.Warehouse != ""):
		return nil, nil, errors.New("--catalog-token-file and --warehouse are for a REST catalog; give --catalog https://HOST")
	case o.TokenFile != "" && !keepsSecrets(catalog):
		return nil, nil, errors.New("the catalog's token would be sent in the clear; give --catalog an https URL")
	}
	return catalog, properties, nil
}

func parseURL(what, text string, schemes ...string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || !slices.Contains(schemes, u.Scheme) || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, "?#,") {
		return nil, fmt.Errorf("%s must be one URL that begins with %s://, and has no password or query", what, strings.Join(schemes, ":// or "))
	}
	return u, nil
}

func keepsSecrets(u *url.URL) bool { return u.Scheme == "https" || wire.IsLoopbackHost(u.Hostname()) }

// Found is where a table is.
type Found struct {
	Storage      table.Storage
	MetadataPath string
	// Hash is the SHA-256 of the metadata by the catalog's word, and KeyID the master
	// key. Each is empty if the catalog has none, or there is no catalog.
	Hash  []byte
	KeyID string
}

// An entry is what a catalog says of a table.
type entry struct {
	Found
	config      map[string]string
	credentials []credential
}

// Find takes the path or URL of a metadata.json, or a name in a catalog.
func Find(ctx context.Context, name string, opts Options) (*Found, error) {
	catalog, properties, err := opts.parse()
	if err != nil {
		return nil, err
	}
	e := entry{Found: Found{MetadataPath: name}}
	s := &storage{relocations: opts.relocations, named: name, given: properties, stores: map[storeKey]store{}}
	if catalog != nil {
		if e, err = lookUp(ctx, catalog, name, opts); err != nil {
			return nil, fmt.Errorf("find %q in %s: %w", name, catalog, err)
		}
		s.named = ""
	}
	// The last has no prefix, and so fits every path.
	for _, c := range append(e.credentials, credential{}) {
		s.credentials = append(s.credentials, credential{canonical(c.Prefix), merge(e.config, c.Config, properties)})
	}
	e.Storage = s
	return &e.Found, nil
}

func lookUp(ctx context.Context, catalog *url.URL, name string, opts Options) (entry, error) {
	parts := strings.Split(name, ".")
	if len(parts) < 2 || slices.Contains(parts, "") || strings.Contains(name, "/") {
		return entry{}, errors.New("with --catalog, name the table as NAMESPACE.TABLE")
	}
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	if catalog.Scheme == "thrift" {
		return askHive(ctx, catalog, parts)
	}
	return askREST(ctx, catalog, parts, opts)
}

// merge lets a later layer override an earlier one.
func merge(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}
