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

	"github.com/keyberg/keyberg/internal/base/httpclient"
	"github.com/keyberg/keyberg/internal/lake"
	"github.com/keyberg/keyberg/internal/lake/storage"
)

var errWrongURL = errors.New("check the catalog's URL and warehouse")

const errNamespaceGone = noTable("the namespace is gone")

// A restCatalog is one caller's session with a REST catalog. Nothing of it outlives a call.
// It quotes no answer in its errors, since one may hold credentials.
type restCatalog struct {
	opts   Options
	http   *http.Client
	header http.Header
	// tokenURL is always of the user's choosing, since it gets the client's secret.
	tokenURL string
	token    string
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
	opts.Logins = cmp.Or(opts.Logins, new(Logins))
	c := &restCatalog{
		opts:     opts,
		http:     httpclient.New(httpclient.Options{CAs: cas, Insecure: opts.Insecure}),
		header:   header,
		tokenURL: cmp.Or(opts.TokenURL, apiRoot(address)+"oauth/tokens"),
	}
	context.AfterFunc(ctx, c.http.CloseIdleConnections)
	if opts.SigningName != "" {
		c.sign, err = newSigner(ctx, opts)
	} else {
		err = c.logIn(ctx)
	}
	if err != nil {
		return nil, err
	}
	query := ""
	if opts.Warehouse != "" {
		query = "?warehouse=" + escape(opts.Warehouse)
	}
	var settings struct{ Defaults, Overrides map[string]string }
	if err := c.get(ctx, apiRoot(address)+"config"+query, nil, &settings, errWrongURL); err != nil {
		return nil, err
	}
	if uri := settings.Overrides["uri"]; uri != "" {
		if address, err = movedTo(uri, address, opts); err != nil {
			return nil, err
		}
	}
	c.base = apiRoot(address)
	c.config = merge(settings.Defaults, settings.Overrides)
	if prefix := strings.Trim(c.config["prefix"], "/"); prefix != "" {
		c.base += prefix + "/"
	}
	return c, nil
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
			return "", noTable("the namespace holds the catalog's separator; part its levels with dots")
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

func (c *restCatalog) load(ctx context.Context, name []string) (entry, error) {
	address, err := c.tablesURL(name[:len(name)-1])
	if err != nil {
		return entry{}, err
	}
	var loaded struct {
		Location    string               `json:"metadata-location"`
		Config      map[string]string    `json:"config"`
		Credentials []storage.Credential `json:"storage-credentials"`
		// Each matches in any case. A restriction that is misspelled must not pass for none.
		Restrictions occurrences `json:"read-restrictions"`
		Camel        occurrences `json:"readRestrictions"`
		Snake        occurrences `json:"read_restrictions"`
	}
	address += "/" + escape(name[len(name)-1])
	missing := noTable("check the table's name")
	err = c.get(ctx, address, http.Header{delegationHeader: {"vended-credentials"}}, &loaded, missing)
	if errors.Is(err, errBadRequest) {
		// So answer Polaris and Gravitino when they have no credentials to vend. A 403 is not asked
		// again, since it may mean that the user may see the metadata and not the data.
		err = c.get(ctx, address, nil, &loaded, missing)
	}
	if err != nil {
		return entry{}, err
	}
	config := merge(c.config, loaded.Config)
	if mode := config["scan-planning-mode"]; mode != "" && !strings.EqualFold(mode, "client") {
		return entry{}, fmt.Errorf("its scan-planning-mode is not client: %w", ErrServerPlanning)
	}
	found := Found{MetadataPath: loaded.Location}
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

func (c *restCatalog) namespaces(ctx context.Context, parent []string) ([]string, error) {
	if len(parent) == 0 {
		return c.list(ctx, c.base+"namespaces?", nil, errWrongURL)
	}
	spelled, err := c.spell(parent)
	if err != nil {
		return nil, err
	}
	return c.list(ctx, c.base+"namespaces?parent="+spelled+"&", parent, errNamespaceGone)
}

func (c *restCatalog) tables(ctx context.Context, namespace []string) ([]string, error) {
	address, err := c.tablesURL(namespace)
	if err != nil {
		return nil, err
	}
	return c.list(ctx, address+"?", namespace, errNamespaceGone)
}

// list returns the last names of the namespaces or tables in parent, from all the pages of a list.
// The address ends where a parameter may follow.
func (c *restCatalog) list(ctx context.Context, address string, parent []string, ifMissing error) ([]string, error) {
	var names []string
	token := ""
	for range maxPages {
		var page struct {
			Namespaces  [][]string
			Identifiers []struct{ Name string }
			Next        string `json:"next-page-token"`
		}
		if err := c.get(ctx, address+"pageToken="+escape(token), nil, &page, ifMissing); err != nil {
			return nil, err
		}
		for _, levels := range page.Namespaces {
			// A catalog with one level may ignore the parent, and list its top again.
			if len(levels) == len(parent)+1 && slices.Equal(levels[:len(parent)], parent) {
				names = append(names, levels[len(parent)])
			}
		}
		for _, table := range page.Identifiers {
			names = append(names, table.Name)
		}
		switch {
		case len(names) > maxListed:
			return nil, errTooMany
		case page.Next == "":
			return names, nil
		}
		token = page.Next
	}
	return nil, fmt.Errorf("the catalog's list does not end within %d pages; tell whoever runs it", maxPages)
}
