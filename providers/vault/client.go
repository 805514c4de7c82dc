package vault

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/keyberg/keyberg/internal/fault"
)

const (
	timeout      = 10 * time.Second
	maxReplySize = 32 << 20
	maxIdleConns = 64
)

// client makes requests to Vault. Its errors are those of package providers.
type client struct {
	api     *api.Client
	address string
	token   tokenSource
}

// replyData holds what transit's replies have under "data".
type replyData struct {
	Ciphertext string   `json:"ciphertext"`
	Plaintext  []byte   `json:"plaintext"`
	Keys       []string `json:"keys"`
}

func newClient(address string, token tokenSource) (*client, error) {
	// The address is not quoted, since it might hold a password.
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || strings.ContainsAny(address, "@?#") {
		return nil, errors.New("address must be a plain URL such as https://vault:8200")
	}
	// A Config of our own has no retries, and nothing from the environment.
	vault, err := api.NewClient(&api.Config{Address: address, HttpClient: &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			ForceAttemptHTTP2:   true,
			TLSHandshakeTimeout: timeout,
			MaxIdleConnsPerHost: maxIdleConns,
			IdleConnTimeout:     time.Minute,
		},
		// The library follows a standby's redirect itself, and never to plain HTTP.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}})
	if err != nil {
		return nil, fmt.Errorf("the vault library cannot parse a VAULT_* variable; unset it, as keyberg uses none: %w", err)
	}
	// Undo what the library takes from the environment all the same.
	vault.ClearToken()
	vault.SetHeaders(http.Header{api.RequestHeaderName: {"true"}})
	vault.SetWrappingLookupFunc(func(_, _ string) string { return "" })
	return &client{api: vault, address: address, token: token}, nil
}

// withTimeout bounds one call of the provider. Its cause tells our own
// deadline, which is an outage, from the caller's.
func withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout,
		fault.ProviderUnavailable.Errorf("vault did not answer within %v; check its health and the network", timeout))
}

func (c *client) write(ctx context.Context, path string, body request) (replyData, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return replyData{}, err
	}
	logical, err := c.logical()
	if err != nil {
		return replyData{}, err
	}
	response, err := logical.WriteRawWithContext(ctx, path, encoded)
	defer closeBody(response)
	if err != nil {
		return replyData{}, c.translate(ctx, err, "update", path)
	}
	return c.decode(ctx, response)
}

func (c *client) list(ctx context.Context, path string) ([]string, error) {
	logical, err := c.logical()
	if err != nil {
		return nil, err
	}
	response, err := logical.ReadRawWithDataWithContext(ctx, path, url.Values{"list": {"true"}})
	defer closeBody(response)
	if isEmptyList(err) {
		return nil, nil
	}
	if err != nil {
		return nil, c.translate(ctx, err, "list", path)
	}
	data, err := c.decode(ctx, response)
	if err == nil && data.Keys == nil {
		return nil, c.nonsense()
	}
	return data.Keys, err
}

// logical returns the library's client, with the current token.
func (c *client) logical() (*api.Logical, error) {
	token, err := c.token()
	if err != nil {
		return nil, fault.ProviderUnavailable.Errorf("%w", err)
	}
	return c.api.WithRequestCallbacks(func(r *api.Request) { r.ClientToken = token }).Logical(), nil
}

func (c *client) decode(ctx context.Context, response *api.Response) (replyData, error) {
	var reply struct {
		Data     replyData `json:"data"`
		Warnings []string  `json:"warnings"`
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize))
	defer clear(body)
	if err != nil {
		return replyData{}, c.unreachable(ctx, err)
	}
	if response.StatusCode != http.StatusOK || json.Unmarshal(body, &reply) != nil {
		return replyData{}, c.nonsense()
	}
	// A server that does not know associated_data goes ahead without it.
	if slices.ContainsFunc(reply.Warnings, func(w string) bool { return strings.Contains(w, "unrecognized parameters") }) {
		return replyData{}, fault.InvalidRequest.Errorf("vault ignored part of the request, so the aad may not be bound; upgrade vault")
	}
	return reply.Data, nil
}

// closeBody takes the response of a failed request too, which may be nil.
func closeBody(response *api.Response) {
	if response != nil {
		_ = response.Body.Close()
	}
}
