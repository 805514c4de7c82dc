package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/text"
)

const maxTokenSize = 64 << 10

func askREST(ctx context.Context, catalog *url.URL, name []string, opts Options) (entry, error) {
	token, err := readToken(opts.TokenFile)
	if err != nil {
		return entry{}, err
	}
	base, query := strings.TrimRight(catalog.String(), "/")+"/v1/", ""
	if opts.Warehouse != "" {
		query = "?warehouse=" + url.QueryEscape(opts.Warehouse)
	}
	var settings struct{ Defaults, Overrides map[string]string }
	if err := getJSON(ctx, base+"config"+query, token, &settings, "check --catalog and --warehouse"); err != nil {
		return entry{}, err
	}
	config := merge(settings.Defaults, settings.Overrides)
	if prefix := strings.Trim(config["prefix"], "/"); prefix != "" {
		base += prefix + "/"
	}
	for i, part := range name {
		// A server decodes a plus sign as a space.
		name[i] = strings.ReplaceAll(url.QueryEscape(part), "+", "%20")
	}
	namespace := strings.Join(name[:len(name)-1], cmp.Or(config["namespace-separator"], "%1F"))

	var loaded struct {
		Location     string            `json:"metadata-location"`
		Config       map[string]string `json:"config"`
		Credentials  []credential      `json:"storage-credentials"`
		Restrictions any               `json:"read-restrictions"`
	}
	if err := getJSON(ctx, base+"namespaces/"+namespace+"/tables/"+name[len(name)-1], token, &loaded, "check the table's name"); err != nil {
		return entry{}, err
	}
	switch {
	case restricts(loaded.Restrictions):
		return entry{}, errors.New("the catalog restricts what you may read of it, and those read-restrictions cannot be applied here; use an engine that applies them")
	case loaded.Location == "":
		return entry{}, errors.New("the catalog names no metadata-location for it; give the path of its metadata.json instead")
	}
	return entry{Found{MetadataPath: loaded.Location}, merge(config, loaded.Config), loaded.Credentials}, nil
}

// restricts takes all for a restriction but nothing, or an object of nulls and empty lists.
func restricts(restrictions any) bool {
	members, ok := restrictions.(map[string]any)
	if !ok {
		return restrictions != nil
	}
	for _, member := range members {
		if list, ok := member.([]any); member != nil && (!ok || len(list) > 0) {
			return true
		}
	}
	return false
}

func readToken(file string) (string, error) {
	if file == "" {
		return "", nil
	}
	content, err := text.ReadFile(file, maxTokenSize)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		// The name is left out, since it may be the token itself.
		return "", fmt.Errorf("--catalog-token-file: %s", pathError.Err.Error())
	} else if err != nil {
		return "", fmt.Errorf("--catalog-token-file: %w", err)
	}
	words := strings.Fields(string(content))
	if len(words) != 1 {
		return "", errors.New("--catalog-token-file must hold the token and nothing else")
	}
	return words[0], nil
}

// getJSON quotes no answer in its errors, since one may hold credentials.
func getJSON(ctx context.Context, address, token string, into any, ifMissing string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	request.Close = true
	request.Header.Set("X-Iceberg-Access-Delegation", "vended-credentials")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	// A redirect could lead the token off https.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("%s; check --catalog", err.Error())
	}
	defer response.Body.Close()
	advice := "check --catalog and --warehouse, or try again later"
	switch response.StatusCode {
	case http.StatusOK:
		if json.NewDecoder(io.LimitReader(response.Body, table.MaxMetadataSize)).Decode(into) != nil {
			return errors.New("the answer is cut short, or not that of an Iceberg REST catalog; check --catalog")
		}
		return nil
	case http.StatusUnauthorized, http.StatusForbidden:
		advice = "give --catalog-token-file with a token that may load the table"
	case http.StatusNotFound:
		advice = ifMissing
	}
	return fmt.Errorf("the catalog answered %d %s; %s", response.StatusCode, http.StatusText(response.StatusCode), advice)
}
