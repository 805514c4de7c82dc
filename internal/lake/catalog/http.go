package catalog

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/keyberg/keyberg/internal/base/livefile"
	"github.com/keyberg/keyberg/internal/lake"
)

// statusTokenExpired is Iceberg's own.
const statusTokenExpired = 419

const delegationHeader = "X-Iceberg-Access-Delegation"

var errBadRequest = errors.New("check the catalog's URL, warehouse and headers, and see its log")

// readCAs returns nil, which means the system's CAs, for no file.
func readCAs(file string) (*livefile.Source[x509.CertPool], error) {
	cas, err := livefile.CAs(nil, file)
	if err != nil {
		// The cause is not wrapped, or it would pass for a missing file of the table.
		return nil, fmt.Errorf("the catalog's CA file: %s", err.Error())
	}
	return cas, nil
}

// parseHeaders checks the user's headers, each NAME=VALUE. It quotes none, since one may be a secret.
func parseHeaders(texts []string) (http.Header, error) {
	header := http.Header{}
	for _, text := range texts {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" || strings.ContainsAny(name, ": ") {
			return nil, errors.New("write a header of the catalog as NAME=VALUE")
		}
		if strings.EqualFold(name, "Authorization") {
			return nil, errors.New("the header Authorization comes from the login; give a token file instead")
		}
		header.Set(name, value)
	}
	return header, nil
}

// A request can be sent more than once.
type request struct {
	method, address string
	// body is a form, if any.
	body   string
	header http.Header
	// token is the bearer token, if any.
	token string
	// limit truncates the answer, so that it fails to parse as JSON.
	limit int64
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

func (a answer) String() string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", a.status, http.StatusText(a.status)))
}

func (a answer) refusesToken() bool {
	return a.status == http.StatusUnauthorized || a.status == statusTokenExpired
}

func (c *restCatalog) sendOnce(ctx context.Context, r request) (answer, error) {
	sent, err := http.NewRequestWithContext(ctx, r.method, r.address, strings.NewReader(r.body))
	if err != nil {
		return answer{}, err
	}
	maps.Copy(sent.Header, r.header)
	maps.Copy(sent.Header, c.header)
	if r.body != "" {
		// A Content-Type among the user's headers is meant for the catalog's JSON.
		sent.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	maps.DeleteFunc(sent.Header, func(_ string, values []string) bool { return values[0] == "" })
	if r.token != "" {
		sent.Header.Set("Authorization", "Bearer "+r.token)
	}
	if c.sign != nil {
		if err := c.sign(sent, r.body); err != nil {
			return answer{}, err
		}
	}
	return fetch(c.http, sent, r.limit)
}

func fetch(client *http.Client, r *http.Request, limit int64) (answer, error) {
	response, err := client.Do(r)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, limit))
	return answer{response.StatusCode, response.Header, body}, err
}

func (c *restCatalog) send(ctx context.Context, r request) (answer, error) {
	a, err := retry(ctx, func() (answer, error) { return c.sendOnce(ctx, r) })
	switch {
	case err == nil:
		return a, nil
	case ctx.Err() != nil:
		return answer{}, ctx.Err()
	case r.token != "":
		// The error quotes an answer that is not HTTP, which may echo the token.
		return answer{}, errors.New(strings.ReplaceAll(err.Error(), r.token, "(the token)"))
	}
	// The cause is not wrapped, or it would pass for a missing or cut file.
	return answer{}, errors.New(err.Error())
}

func (c *restCatalog) get(ctx context.Context, address string, header http.Header, into any, ifMissing error) error {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	r := request{method: http.MethodGet, address: address, header: header}
	r.limit = cmp.Or(c.opts.MaxMetadata, lake.MaxMetadataSize)
	r.token = c.currentToken()
	a, err := c.send(ctx, r)
	if err == nil && a.refusesToken() && cmp.Or(c.opts.CredentialFile, c.opts.TokenFile) != "" {
		// The token may have been revoked, or have ended during the session.
		refused := r.token
		if r.token, err = c.replaceToken(ctx, refused); err != nil {
			return err
		}
		if r.token != refused || c.opts.CredentialFile != "" {
			a, err = c.send(ctx, r)
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("%w; check the catalog's URL", err)
	case a.status != http.StatusOK:
		return fmt.Errorf("the catalog answered %s; %w", a, c.advice(a, ifMissing))
	case int64(len(a.body)) == c.opts.MaxMetadata && len(a.body) > 0:
		return ErrTooLarge
	case json.Unmarshal(a.body, into) != nil:
		return errors.New("the answer is cut short, or not that of an Iceberg REST catalog; check the catalog's URL")
	}
	return nil
}

func (c *restCatalog) advice(a answer, ifMissing error) error {
	switch {
	case c.sign != nil && (a.refusesToken() || a.status == http.StatusForbidden):
		return signingAdvice(a)
	case a.status == http.StatusUnauthorized && c.currentToken() == "":
		return errors.New("it was sent no token, and needs one that may load the table")
	case a.refusesToken():
		return errors.New("the token has expired, or is not one that it takes")
	case a.status == http.StatusForbidden:
		return refusal("it needs a token that may load the table")
	case a.status == http.StatusNotFound:
		return ifMissing
	case a.status == http.StatusBadRequest:
		return errBadRequest
	case slices.Contains(busyStatuses, a.status):
		return errors.New("try again later")
	}
	return errWrongURL
}
