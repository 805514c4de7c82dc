package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/keyberg/keyberg/internal/base/httpclient"
	"github.com/keyberg/keyberg/internal/lake"
	"github.com/keyberg/keyberg/internal/lake/storage"
)

var errWrongURL = errors.New("check the catalog's URL and warehouse")

const (
	errNamespaceGone = noTable("the namespace is gone")
	errLeavesURL     = refusal("the name cannot be written in a URL, where it would mean another")
)

// A restCatalog is one caller's session with a REST catalog.
// It quotes no answer in its errors, since one may hold credentials.
type restCatalog struct {
	opts   Options
	http   *http.Client
	header http.Header
	// tokenURL is always of the user's choosing, since it gets the client's secret.
	tokenURL string
	// mu guards token.
	mu    sync.Mutex
	token string
	// sign is nil without SigV4.
	sign signer
	// base ends in a slash, after the catalog's prefix.
	base   string
	config map[string]string
}

func apiRoot(address *url.URL) string { return strings.TrimRight(address.String(), "/") + "/v1/" }

func openREST(ctx context.Context, address *url.URL, opts Options) (catalog, error) {
	cas, err := readCAs(opts.CAFile)
	if err != nil {
		return nil, err
	}
	header, err := parseHeaders(opts.Headers)
	if err != nil {
		return nil, err
	}
	c := &restCatalog{
		opts:     opts,
		http:     httpclient.New(httpclient.Options{CAs: cas, Insecure: opts.Insecure}),
		header:   header,
		tokenURL: cmp.Or(opts.TokenURL, apiRoot(address)+"oauth/tokens"),
	}
	if err := c.start(ctx, address); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *restCatalog) close() { c.http.CloseIdleConnections() }

func (c *restCatalog) authenticate(ctx context.Context) error {
	if c.opts.SigningName == "" {
		return c.logIn(ctx)
	}
	cfg, err := c.opts.Logins.awsConfig(ctx, awsSettings{c.opts.SigningRegion, c.opts.Insecure})
	if err == nil {
		c.sign, err = newSigner(ctx, cfg, c.opts.SigningName)
	}
	return err
}

// start logs in, and reads the catalog's config.
func (c *restCatalog) start(ctx context.Context, address *url.URL) error {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	err := c.authenticate(ctx)
	if err != nil {
		return err
	}
	query := ""
	if c.opts.Warehouse != "" {
		query = "?warehouse=" + escape(c.opts.Warehouse)
	}
	var settings struct{ Defaults, Overrides map[string]string }
	if err := c.get(ctx, apiRoot(address)+"config"+query, nil, &settings, errWrongURL); err != nil {
		return err
	}
	if uri := settings.Overrides["uri"]; uri != "" {
		if address, err = movedTo(uri, address, c.opts); err != nil {
			return err
		}
	}
	c.base = apiRoot(address)
	c.config = merge(settings.Defaults, settings.Overrides)
	if prefix := strings.Trim(c.config["prefix"], "/"); prefix != "" {
		c.base += prefix + "/"
	}
	return nil
}

// movedTo checks the address that a catalog names for all further requests. The token goes there
// too: the catalog has it already, and could as well pass it on. It could not sign for another host.
func movedTo(uri string, given *url.URL, opts Options) (*url.URL, error) {
	const setting = "the uri that the catalog names in its overrides"
	moved, err := lake.ParsePeer(setting, uri, opts.Insecure)
	switch {
	case err != nil:
		return nil, err
	case given.Scheme == "https" && moved.Scheme != "https" && !opts.Insecure:
		// A catalog's loopback is not this host's.
		return nil, fmt.Errorf("%s, %.200q, has no TLS; have the catalog name its https:// address", setting, moved)
	case opts.SigningName != "" && !strings.EqualFold(moved.Hostname(), given.Hostname()):
		return nil, fmt.Errorf("%s, %.200q, is on another host; "+
			"to sign for it with your AWS credentials, give it as the catalog's URL", setting, moved)
	}
	return moved, nil
}

// escape writes a space as %20, since not every server decodes a plus sign.
func escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

// spell returns a namespace as it is written in a URL.
func (c *restCatalog) spell(namespace []string) (string, error) {
	separator := cmp.Or(c.config["namespace-separator"], "%1F")
	plain, _ := url.PathUnescape(separator)
	levels := make([]string, len(namespace))
	for i, level := range namespace {
		// It would be a second name for another namespace.
		if strings.Contains(level, cmp.Or(plain, separator)) {
			return "", refusal("the namespace holds the catalog's separator; part its levels with dots")
		}
		if leavesPath(level) {
			return "", errLeavesURL
		}
		levels[i] = escape(level)
	}
	return strings.Join(levels, separator), nil
}

// tablesURL is that of a namespace's tables.
func (c *restCatalog) tablesURL(namespace []string) (string, error) {
	spelled, err := c.spell(namespace)
	return c.base + "namespaces/" + spelled + "/tables", err
}

// occurrences keeps every value of a member, where encoding/json would keep the last.
type occurrences []json.RawMessage

func (o *occurrences) UnmarshalJSON(value []byte) error {
	if string(value) != "null" {
		*o = append(*o, slices.Clone(value))
	}
	return nil
}

func (c *restCatalog) load(ctx context.Context, name Name) (entry, error) {
	namespace, table := name.split()
	if len(namespace) == 0 || leavesPath(table) {
		return entry{}, errLeavesURL
	}
	address, err := c.tablesURL(namespace)
	if err != nil {
		return entry{}, err
	}
	var loaded struct {
		Location    string               `json:"metadata-location"`
		Metadata    json.RawMessage      `json:"metadata"`
		Config      map[string]string    `json:"config"`
		Credentials []storage.Credential `json:"storage-credentials"`
		// Each matches in any case. A restriction that is misspelled must not pass for none.
		Restrictions occurrences `json:"read-restrictions"`
		Camel        occurrences `json:"readRestrictions"`
		Snake        occurrences `json:"read_restrictions"`
	}
	address += "/" + escape(table)
	missing := noTable("check the table's name")
	if !c.opts.MetadataOnly {
		err = c.get(ctx, address, http.Header{delegationHeader: {"vended-credentials"}}, &loaded, missing)
	}
	if c.opts.MetadataOnly || errors.Is(err, errBadRequest) {
		// So answer Polaris and Gravitino when they have no credentials to vend. A 403 is not asked
		// again, since it may mean that the user may see the metadata and not the data.
		err = c.get(ctx, address, nil, &loaded, missing)
	}
	if err != nil {
		return entry{}, err
	}
	config := merge(c.config, loaded.Config)
	mode := config["scan-planning-mode"]
	if mode != "" && !strings.EqualFold(mode, "client") && !c.opts.MetadataOnly {
		return entry{}, fmt.Errorf("its scan-planning-mode is not client: %w", ErrServerPlanning)
	}
	found := Found{MetadataPath: loaded.Location}
	if string(loaded.Metadata) != "null" {
		found.Metadata = loaded.Metadata
	}
	switch restrictions := slices.Concat(loaded.Restrictions, loaded.Camel, loaded.Snake); {
	case len(restrictions) > 1:
		return entry{}, errors.New("the catalog sent read-restrictions more than once; tell whoever runs it")
	case loaded.Location == "":
		return entry{}, errors.New("the catalog names no metadata-location for it; " +
			"give the path of its metadata.json instead")
	case len(restrictions) == 1:
		found.Restrictions = restrictions[0]
	}
	return entry{found, config, loaded.Credentials}, nil
}
