package authn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/time/rate"

	"github.com/keyberg/keyberg/internal/credfile"
)

const (
	// keysLast is how long until keys are fetched again, which is what ends one
	// that the issuer has withdrawn.
	keysLast     = 5 * time.Minute
	fetchTimeout = 5 * time.Second
	// Anyone can cause a fetch with a made-up token, so they are rationed.
	fetchEvery = 2 * time.Second
	fetchBurst = 3
)

// A keySet is an issuer's public keys at one time. A nil one is empty.
type keySet struct {
	oidc.StaticKeySet
	ids []string
}

func parseKeySet(data []byte) (*keySet, error) {
	var listed struct{ Keys []json.RawMessage }
	if json.Unmarshal(data, &listed) != nil {
		return nil, errors.New("expected a JSON Web Key Set")
	}
	set := new(keySet)
	for _, entry := range listed.Keys {
		// A key of a kind that we do not know must not spoil the others.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(entry) == nil && key.IsPublic() && key.Use != "enc" {
			set.PublicKeys, set.ids = append(set.PublicKeys, key.Key), append(set.ids, key.KeyID)
		}
	}
	if len(set.ids) == 0 {
		return nil, errors.New("the key set has no public key for signatures")
	}
	return set, nil
}

func (s *keySet) has(id string) bool { return s != nil && id != "" && slices.Contains(s.ids, id) }

func (s *keySet) signed(ctx context.Context, token string) bool {
	if s == nil {
		return false
	}
	_, err := s.VerifySignature(ctx, token)
	return err == nil
}

// A keySource has an issuer's keys.
type keySource interface {
	// current does not wait for the issuer.
	current() *keySet
	// refresh looks for new keys. With an error it returns the old ones.
	refresh(context.Context) (*keySet, error)
}

func newKeySource(opts Options, logger *slog.Logger) (keySource, error) {
	if opts.JWKSFile != "" {
		file, err := credfile.Open(logger, func(contents [][]byte) (*keySet, error) { return parseKeySet(contents[0]) }, opts.JWKSFile)
		if err != nil {
			return nil, fmt.Errorf("jwks_file: %w", err)
		}
		return fileKeys{file}, nil
	}
	f, err := newFetcher(opts, logger)
	if err != nil {
		return nil, err
	}
	return newRemoteKeys(f.fetch, logger), nil
}

type fileKeys struct{ file *credfile.Source[keySet] }

func (f fileKeys) current() *keySet                         { return f.file.Get() }
func (f fileKeys) refresh(context.Context) (*keySet, error) { return f.file.Get(), nil }

// remoteKeys takes the place of [oidc.RemoteKeySet], which fetches for every bad
// token, never for a withdrawn key, and reports an outage like a forgery.
type remoteKeys struct {
	fetch  func(context.Context) (*keySet, error)
	logger *slog.Logger
	ration *rate.Limiter

	mu       sync.Mutex
	keys     *keySet
	fetched  time.Time
	err      error         // of the last fetch
	fetching chan struct{} // nil unless one is under way
}

func newRemoteKeys(fetch func(context.Context) (*keySet, error), logger *slog.Logger) *remoteKeys {
	return &remoteKeys{fetch: fetch, logger: logger, ration: rate.NewLimiter(rate.Every(fetchEvery), fetchBurst)}
}

func (r *remoteKeys) current() *keySet {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keys != nil && time.Since(r.fetched) > keysLast {
		r.start()
	}
	return r.keys
}

// refresh answers as the last fetch did if the ration allows no new one.
func (r *remoteKeys) refresh(ctx context.Context) (*keySet, error) {
	r.mu.Lock()
	r.start()
	fetching := r.fetching
	r.mu.Unlock()
	if fetching != nil {
		select {
		case <-fetching:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.keys, r.err
}

// start needs r.mu. The fetch outlives a caller who gives up.
func (r *remoteKeys) start() {
	if r.fetching != nil || !r.ration.Allow() {
		return
	}
	r.fetching = make(chan struct{})
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
		defer cancel()
		r.finish(r.fetch(ctx))
	}()
}

func (r *remoteKeys) finish(keys *keySet, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil && r.err != nil:
		r.logger.Info("the issuer's keys can be fetched again")
	case err != nil && (r.err == nil || r.err.Error() != err.Error()):
		r.logger.Error("cannot fetch the issuer's keys; those already known stay in use", "error", err)
	}
	if r.err = err; err == nil {
		r.keys, r.fetched = keys, time.Now()
	}
	close(r.fetching)
	r.fetching = nil
}
