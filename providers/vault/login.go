package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/pause"
	"github.com/keyberg/keyberg/internal/base/secret"
	"github.com/keyberg/keyberg/providers"
)

const (
	podTokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token"

	// loginGap is the least time between two logins.
	loginGap = time.Second
	// freshFor is how long after a login a denial is accepted as final. Later it causes
	// a new login, which brings any policy that the role has gained.
	freshFor = 10 * time.Second
)

func appRoleSession(background context.Context, c *client, opts AppRole) (*session, error) {
	if opts.RoleID == "" {
		return nil, errors.New("approle needs a role_id")
	}
	if (opts.SecretID == "") == (opts.SecretIDFile == "") {
		return nil, errors.New("approle needs exactly one of secret_id and secret_id_file")
	}
	secretID, err := c.credential("approle.secret_id", "secret id", opts.SecretID, opts.SecretIDFile)
	if err != nil {
		return nil, err
	}
	return newSession(background, c, "approle", opts.Mount, func() map[string]string {
		return map[string]string{"role_id": opts.RoleID, "secret_id": string(secretID())}
	})
}

func kubernetesSession(background context.Context, c *client, opts Kubernetes) (*session, error) {
	if opts.Role == "" {
		return nil, errors.New("kubernetes needs a role")
	}
	path := cmp.Or(opts.TokenFile, podTokenFile)
	accountToken, err := c.credential("kubernetes.token", "service account token", "", path)
	if err != nil {
		return nil, err
	}
	return newSession(background, c, "kubernetes", opts.Mount, func() map[string]string {
		return map[string]string{"role": opts.Role, "jwt": string(accountToken())}
	})
}

// certSession logs in with whichever certificate the connection has. Vault renews a token
// only for the certificate that got it, so a new certificate leads to a new login.
func certSession(background context.Context, c *client, opts Options) (*session, error) {
	if opts.CertFile == "" {
		return nil, errors.New("the cert login needs cert_file and key_file")
	}
	body := map[string]string{"name": opts.Cert.Name}
	return newSession(background, c, "cert", opts.Cert.Mount, func() map[string]string { return body })
}

// A session is the source of tokens that come from logging in. It renews each
// for as long as it can, and then replaces it. Should a token die all the same,
// Vault's 403 leads to the next.
type session struct {
	background context.Context
	client     *client
	path       string
	body       func() map[string]string

	current atomic.Pointer[token] // nil until a login succeeds
	logins  singleflight.Group

	// Only the login that replaces the current token may use these, and only until it has.
	lastEnded    time.Time
	lastErr      error
	stopRenewing func()
}

func newSession(
	background context.Context, c *client, method, mount string, body func() map[string]string,
) (*session, error) {
	mount, err := cleanPath(method+".mount", mount, method)
	if err != nil {
		return nil, err
	}
	path := "auth/" + mount + "/login"
	return &session{background: background, client: c, path: path, body: body, stopRenewing: func() {}}, nil
}

func (s *session) get(ctx context.Context) (*token, error) { return s.after(ctx, nil) }

func (s *session) held() *token { return s.current.Load() }

func (s *session) replace(ctx context.Context, denied *token) (*token, error) {
	// A 403 does not always say whether the token is dead, so ask.
	if time.Since(denied.issued) < freshFor && s.client.lookUp(ctx, denied) == nil {
		return denied, nil
	}
	return s.after(ctx, denied)
}

// after returns a newer token than old, and logs in if there is none.
func (s *session) after(ctx context.Context, old *token) (*token, error) {
	if current := s.held(); current != old {
		return current, nil
	}
	select {
	case result := <-s.startLogin(old):
		return result.Val.(*token), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// startLogin shares one attempt among all who want old replaced.
func (s *session) startLogin(old *token) <-chan singleflight.Result {
	return s.logins.DoChan(fmt.Sprintf("%p", old), func() (any, error) { return s.supersede(old) })
}

func (s *session) supersede(old *token) (*token, error) {
	// Another login may have ended since the caller looked.
	if current := s.held(); current != old {
		return current, nil
	}
	wait := time.Until(s.lastEnded.Add(loginGap))
	if s.lastErr != nil && wait > 0 {
		return nil, s.lastErr // This caller shares the result of a login that has just failed.
	}
	pause.For(s.background, wait)
	t, err := s.logIn()
	s.lastEnded = time.Now()
	s.lastErr = err
	if err != nil {
		return nil, err // The old token may still be good for other keys.
	}
	s.stopRenewing()
	ctx, cancel := context.WithCancel(s.background)
	s.stopRenewing = cancel
	s.current.Store(t)
	if t.ttl > 0 {
		go func() {
			// A login that succeeds ends the renewals. After one that fails, they go on.
			logInAgain := func() { s.startLogin(t) }
			keepAlive(ctx, s.client, t, logInAgain)
			if ctx.Err() == nil {
				logInAgain()
			}
		}()
	}
	return t, nil
}

func (s *session) logIn() (*token, error) {
	ctx, cancel := context.WithTimeout(s.background, s.client.authTimeout)
	defer cancel()
	reply, err := s.client.write(ctx, nil, s.path, s.body())
	switch {
	case errors.Is(err, providers.ErrUnavailable):
		return nil, err
	case err != nil && ctx.Err() != nil:
		return nil, fault.ProviderUnavailable.Errorf("vault did not answer the login at %s in time; "+
			"check its health and the network", s.path)
	case err != nil:
		return nil, fault.ProviderDenied.Errorf("vault refused the login at %s; "+
			"check the role, its credentials and the mount", s.path)
	}
	value, err := parseCredential("the reply", "token", []byte(reply.Auth.Token))
	if err != nil {
		return nil, s.client.unusableReply()
	}
	t := &token{value: secret.New(value), issued: time.Now(), ttl: reply.ttl()}
	t.endsIn(t.ttl)
	return t, nil
}
