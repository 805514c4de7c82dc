package catalog

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keyberg/keyberg/internal/base/text"
)

const maxTokenSize = 64 << 10

// oauthErrors are those of RFC 6749 and 8693. Nothing else of a refusal is repeated.
var oauthErrors = []string{
	"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client",
	"unsupported_grant_type", "invalid_scope", "invalid_target",
}

var errActorRefused = errors.New("check the catalog's token file or credential file")

func (c *restCatalog) currentToken() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.token
}

// replaceToken logs in again, unless another request has done so since this one was refused.
func (c *restCatalog) replaceToken(ctx context.Context, refused string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.token != refused {
		return c.token, nil
	}
	c.opts.Logins.forget(refused)
	if err := c.logIn(ctx); err != nil {
		// A later request must not go without a token, as nobody.
		c.token = refused
		return "", err
	}
	return c.token, nil
}

// logIn sets the token that the catalog gets. The caller holds mu, unless c is not shared yet.
func (c *restCatalog) logIn(ctx context.Context) error {
	err := c.logInOnce(ctx)
	if errors.Is(err, errActorRefused) && c.opts.CredentialFile != "" {
		return c.logInOnce(ctx)
	}
	return err
}

func (c *restCatalog) logInOnce(ctx context.Context) error {
	own, err := c.ownToken(ctx)
	if err != nil || c.opts.ExchangeFor == "" {
		c.token = own
		return err
	}
	c.token, err = c.exchange(ctx, own, c.opts.ExchangeFor)
	if errors.Is(err, errActorRefused) {
		c.opts.Logins.forget(own)
	}
	if err != nil {
		return fmt.Errorf("exchange the token for one of %q: %w", c.opts.ExchangeFor, err)
	}
	return nil
}

// ownToken returns the token that is sent or traded, which is empty without a login.
func (c *restCatalog) ownToken(ctx context.Context) (string, error) {
	switch {
	case c.opts.CredentialFile != "":
		return c.clientToken(ctx)
	case c.opts.TokenFile != "":
		token, err := readSecret("token file", c.opts.TokenFile)
		if err == nil && len(strings.Fields(token)) != 1 {
			return "", errors.New("the catalog's token file must hold the token and nothing else")
		}
		return token, err
	}
	return c.opts.Token, nil
}

func readSecret(setting, file string) (string, error) {
	content, err := readSecretFile(setting, file)
	return strings.TrimSpace(string(content)), err
}

func readSecretFile(setting, file string) ([]byte, error) {
	content, err := text.ReadFile(file, maxTokenSize)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		// The name is left out, since it may be the secret itself.
		return nil, fmt.Errorf("the catalog's %s: %s", setting, pathError.Err.Error())
	} else if err != nil {
		return nil, fmt.Errorf("the catalog's %s: %w", setting, err)
	}
	return content, nil
}

// clientToken logs in with OAuth's client credentials, which it sends as Iceberg's Java client does.
func (c *restCatalog) clientToken(ctx context.Context) (string, error) {
	credential, err := readSecret("credential file", c.opts.CredentialFile)
	if err != nil {
		return "", err
	}
	if credential == "" || strings.Contains(credential, "\n") {
		return "", errors.New("the catalog's credential file must hold CLIENT_ID:SECRET and nothing else")
	}
	form := c.tokenForm("client_credentials")
	form.Set("client_secret", credential)
	if id, secret, ok := strings.Cut(credential, ":"); ok {
		form.Set("client_id", id)
		form.Set("client_secret", secret)
	}
	token, err := c.opts.Logins.ownToken(ctx, c.tokenURL+"?"+form.Encode(), func(ctx context.Context) (grant, error) {
		a, err := c.askForToken(ctx, form, "")
		switch {
		case err != nil:
			return grant{}, err
		case a.code == "invalid_scope":
			return grant{}, fmt.Errorf("the server answered %s; set a scope that it knows, "+
				"such as PRINCIPAL_ROLE:ALL for Polaris", a)
		case a.refusesToken() || a.status == http.StatusBadRequest || a.status == http.StatusForbidden:
			return grant{}, fmt.Errorf("the server answered %s; check the scope, "+
				"and that the credential file holds CLIENT_ID:SECRET", a)
		case a.status != http.StatusOK:
			return grant{}, fmt.Errorf("the server answered %s; check the token URL, or try again later", a)
		case a.token == "":
			return grant{}, errors.New("the answer has no token; check the token URL")
		}
		return a.grant, nil
	})
	if err != nil {
		return "", fmt.Errorf("log in at %s: %w", c.tokenURL, err)
	}
	return token, nil
}

// exchange follows RFC 8693, as Trino does with iceberg.rest-catalog.session=USER.
// The subject's token is unsigned: the server trusts the actor's token to vouch for it.
func (c *restCatalog) exchange(ctx context.Context, actor, user string) (string, error) {
	// JSON would turn it into another user's name.
	if strings.ToValidUTF8(user, "") != user {
		return "", refusal("the name is not UTF-8")
	}
	claims, err := json.Marshal(map[string]any{"sub": user, "user": user, "iss": "keyberg", "iat": time.Now().Unix()})
	if err != nil {
		return "", err
	}
	encode := base64.RawURLEncoding.EncodeToString
	form := c.tokenForm("urn:ietf:params:oauth:grant-type:token-exchange")
	form.Set("subject_token", encode([]byte(`{"alg":"none"}`))+"."+encode(claims)+".")
	form.Set("subject_token_type", "urn:ietf:params:oauth:token-type:jwt")
	form.Set("actor_token", actor)
	form.Set("actor_token_type", "urn:ietf:params:oauth:token-type:access_token")
	a, err := c.askForToken(ctx, form, actor)
	switch {
	case err != nil:
		return "", err
	case a.refusesToken() || a.code == "invalid_client":
		return "", fmt.Errorf("the server answered %s; %w", a, errActorRefused)
	case a.code == "invalid_scope":
		return "", fmt.Errorf("the server answered %s; set a scope that it knows", a)
	case a.status == http.StatusBadRequest || a.status == http.StatusForbidden:
		return "", refusal("the server answered " + a.String() + "; it must know the user, " +
			"and let the token's owner act for others")
	case a.status != http.StatusOK:
		return "", fmt.Errorf("the server answered %s; check the token URL, or try again later", a)
	case a.token == "" || a.token == actor:
		return "", errors.New("the answer has no token of the user's own; check the token URL")
	}
	return a.token, nil
}

func (c *restCatalog) tokenForm(grantType string) url.Values {
	form := url.Values{"grant_type": {grantType}, "scope": {cmp.Or(c.opts.Scope, "catalog")}}
	if c.opts.Audience != "" {
		form.Set("audience", c.opts.Audience)
	}
	if c.opts.Resource != "" {
		form.Set("resource", c.opts.Resource)
	}
	return form
}

// A tokenAnswer has a token only if its body is sound.
type tokenAnswer struct {
	answer
	grant
	// code is one of oauthErrors, or empty.
	code string
}

func (a tokenAnswer) String() string {
	if a.code == "" {
		return a.answer.String()
	}
	return a.answer.String() + " (" + a.code + ")"
}

func (c *restCatalog) askForToken(ctx context.Context, form url.Values, bearer string) (tokenAnswer, error) {
	got, err := c.send(ctx, request{
		method: http.MethodPost, address: c.tokenURL, body: form.Encode(), token: bearer, limit: 4 * maxTokenSize,
	})
	if err != nil {
		return tokenAnswer{}, fmt.Errorf("%w; check the token URL", err)
	}
	var body struct {
		Token string `json:"access_token"`
		// Some servers put the number in a string, which this type takes too.
		Seconds json.Number `json:"expires_in"`
		Error   any         `json:"error"`
	}
	a := tokenAnswer{answer: got}
	if json.Unmarshal(got.body, &body) == nil {
		a.token = body.Token
	}
	if seconds, err := strconv.ParseUint(body.Seconds.String(), 10, 32); err == nil {
		a.lifetime = time.Duration(seconds) * time.Second
	}
	if code, _ := body.Error.(string); slices.Contains(oauthErrors, code) {
		a.code = code
	}
	return a, nil
}
