package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keyberg/keyberg/client"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// unwraps pits a cached unwrap against an empty call and against Vault itself.
func (r *rig) unwraps(callers int, turn time.Duration) []contender {
	key, err := r.keyberg.GenerateKey(r.ctx, client.GenerateRequest{KeyID: keyID})
	r.must(err)
	check := func(got []byte, err error) error {
		if err == nil && !bytes.Equal(got, key.Plaintext) {
			return errors.New("the wrong key came back")
		}
		return err
	}
	empty, decrypt := pb.NewKeyServiceClient(r.peer), r.vaultDecrypt(key.Wrapped, callers)
	return []contender{
		{name: "keyberg", turn: callRate(callers, turn, func() error {
			got, err := r.keyberg.UnwrapKey(r.ctx, client.UnwrapRequest{KeyID: keyID, Wrapped: key.Wrapped})
			return check(got.Plaintext, err)
		})},
		{name: "empty gRPC call", peer: true, turn: callRate(callers, turn, func() error {
			_, err := empty.UnwrapKey(r.ctx, &pb.UnwrapKeyRequest{})
			return err
		})},
		{name: "Vault", peer: true, turn: callRate(callers, turn, func() error { return check(decrypt()) })},
	}
}

// vaultDecrypt returns the leanest call that unwraps a key at Vault.
func (r *rig) vaultDecrypt(wrapped []byte, callers int) func() ([]byte, error) {
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
	token := r.vault.LeastPrivilegeToken()
	body, err := json.Marshal(map[string]string{"ciphertext": string(wrapped)})
	r.must(err)
	return func() ([]byte, error) {
		req, err := http.NewRequestWithContext(r.ctx, http.MethodPost, r.vault.Address+"/v1/transit/decrypt/"+keyID, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		req.Header.Set("X-Vault-Token", token)
		resp, err := web.Do(req)
		if err != nil {
			return nil, err
		}
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		var reply struct{ Data struct{ Plaintext []byte } }
		err = errors.Join(err, json.Unmarshal(answer, &reply))
		return reply.Data.Plaintext, err
	}
}

// callRate returns a turn in which each caller makes one call after another.
func callRate(callers int, turn time.Duration, call func() error) func() (float64, error) {
	return func() (float64, error) {
		var group errgroup.Group
		var calls atomic.Int64
		start := time.Now()
		for range callers {
			group.Go(func() (err error) {
				for err == nil && time.Since(start) < turn {
					err = call()
					calls.Add(1)
				}
				return err
			})
		}
		err := group.Wait()
		return float64(calls.Load()) / time.Since(start).Seconds(), err
	}
}
