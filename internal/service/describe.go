package service

import (
	"context"
	"errors"

	"github.com/keyberg/keyberg/internal/fault"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/keys"
)

// DryRun asks the gate about an action on a key, and does nothing.
func (s *Service) DryRun(ctx context.Context, who gate.Identity, action policy.Action, keyID string) error {
	return s.Gate.Do(ctx, who, gate.Access{Action: action, KeyID: keyID}, gate.Facts{Operation: "dry-run"}, func(*gate.Facts) error { return nil })
}

// Describe returns nil if a master key is there and works, to a caller who may
// use it in some way. No two KMSs describe a key alike, and most would want a
// permission for it, so it makes an envelope key and throws that away.
func (s *Service) Describe(ctx context.Context, who gate.Identity, keyID string) error {
	access, facts := gate.Access{Action: policy.List, KeyID: keyID}, gate.Facts{Operation: "describe"}
	err := s.mayUse(ctx, who, keyID)
	if err == nil {
		var key keys.Key
		if key, err = s.Keys.Generate(ctx, from(who, keys.Request{KeyID: keyID, Mode: keys.Envelope}), 0); err != nil {
			err = describe(access, err)
		}
		key.Plaintext.Wipe()
		facts.Cached = key.Cached
	}
	if auditErr := s.Gate.Record(who, access, facts, err); auditErr != nil {
		return auditErr
	}
	return err
}

// mayUse returns nil if who has some action on a key, or else why not.
func (s *Service) mayUse(ctx context.Context, who gate.Identity, keyID string) (err error) {
	for _, action := range policy.Uses() {
		verdict := s.Gate.Authorize(ctx, who, gate.Access{Action: action, KeyID: keyID})
		if !errors.Is(verdict, fault.Denied) {
			return verdict
		}
		if action == policy.Unwrap {
			err = verdict
		}
	}
	return err
}
