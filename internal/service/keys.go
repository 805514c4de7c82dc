package service

import (
	"context"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/base/limits"
	"github.com/keyberg/keyberg/internal/base/secret"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/keys"
)

// Wrap wraps a data key.
func (s *Service) Wrap(
	ctx context.Context, caller identity.Caller, req keys.Request, plaintext secret.Bytes,
) (keys.Key, error) {
	access := gate.Access{Action: policy.Wrap, KeyID: req.KeyID}
	return s.keyCall(ctx, caller, access, func(ctx context.Context, r *gate.Request) (keys.Key, error) {
		return r.Wrap(ctx, req.AAD, req.Mode, plaintext)
	})
}

// Generate makes a data key and wraps it.
func (s *Service) Generate(ctx context.Context, caller identity.Caller, req keys.Request, size int) (keys.Key, error) {
	access := gate.Access{Action: policy.Generate, KeyID: req.KeyID}
	return s.keyCall(ctx, caller, access, func(ctx context.Context, r *gate.Request) (keys.Key, error) {
		return r.Generate(ctx, req.AAD, req.Mode, size)
	})
}

// Unwrap opens a wrapped key.
func (s *Service) Unwrap(
	ctx context.Context, caller identity.Caller, req keys.Request, wrapped []byte,
) (keys.Key, error) {
	access := gate.Access{Action: policy.Unwrap, KeyID: req.KeyID, Wrapped: wrapped, Fresh: req.Fresh}
	return s.keyCall(ctx, caller, access, func(ctx context.Context, r *gate.Request) (keys.Key, error) {
		return r.Unwrap(ctx, req.AAD)
	})
}

// Rewrap wraps a wrapped key anew, under newKeyID if that is set.
func (s *Service) Rewrap(
	ctx context.Context, caller identity.Caller, req keys.Request, wrapped []byte, newKeyID string,
) (keys.Key, error) {
	access := gate.Access{Action: policy.Rewrap, KeyID: req.KeyID, NewKeyID: newKeyID, Wrapped: wrapped}
	return s.keyCall(ctx, caller, access, func(ctx context.Context, r *gate.Request) (keys.Key, error) {
		return r.Rewrap(ctx, req.AAD, req.Mode)
	})
}

// keyCall passes a request about one data key through the gate.
func (s *Service) keyCall(
	ctx context.Context, caller identity.Caller, access gate.Access,
	getKey func(context.Context, *gate.Request) (keys.Key, error),
) (key keys.Key, err error) {
	err = s.Gate.Do(ctx, caller, access, func(ctx context.Context, r *gate.Request) (err error) {
		key, err = getKey(ctx, r)
		return describe(access.Action, access.KeyID, gate.WithCause(ctx, err))
	})
	s.countIfCached(key)
	return key, err
}

func (s *Service) countIfCached(key keys.Key) {
	if key.Cached {
		s.Telemetry.Saved()
	}
}

// UnwrapBatch opens each item or gives it its own error. If the batch as a whole fails, no
// item has a key.
func (s *Service) UnwrapBatch(ctx context.Context, caller identity.Caller, items []gate.Item) error {
	if len(items) > limits.BatchKeys {
		err := fault.InvalidRequest.Errorf("the batch has %d keys and the limit is %d; split it",
			len(items), limits.BatchKeys)
		s.Gate.Refuse(caller, gate.Access{Action: policy.Unwrap}, err)
		return err
	}
	if len(items) == 0 {
		return s.Gate.Do(ctx, caller, gate.Access{Action: policy.Unwrap, Keyless: true, AnyKey: true}, nil)
	}
	describeItem := func(keyID string, err error) error { return describe(policy.Unwrap, keyID, err) }
	access := gate.Access{Action: policy.Unwrap, Batch: items}
	err := s.Gate.Do(ctx, caller, access, func(ctx context.Context, r *gate.Request) error {
		return r.UnwrapBatch(ctx, describeItem)
	})
	for i := range items {
		s.countIfCached(items[i].Key)
	}
	return err
}

// DryRun asks the gate about an access, and does nothing.
func (s *Service) DryRun(ctx context.Context, caller identity.Caller, access gate.Access) error {
	access.Operation = "dry-run"
	return s.Gate.Do(ctx, caller, access, nil)
}

// Describe returns nil if a master key exists and works, to a caller who may use it in some way.
func (s *Service) Describe(ctx context.Context, caller identity.Caller, keyID string) error {
	access := gate.Access{Action: policy.List, KeyID: keyID, AnyUse: true, Operation: "describe"}
	return s.Gate.Do(ctx, caller, access, func(ctx context.Context, r *gate.Request) error {
		return describe(policy.List, keyID, gate.WithCause(ctx, r.Probe(ctx)))
	})
}

// DescribeWrapped tells what opens a wrapped key or, if that is empty, what wraps now, to a
// caller who may use the key id in some way.
func (s *Service) DescribeWrapped(
	ctx context.Context, caller identity.Caller, req keys.Request, wrapped []byte,
) (d keys.Description, err error) {
	access := gate.Access{Action: policy.List, KeyID: req.KeyID, Wrapped: wrapped, AnyUse: true, Operation: "describe"}
	err = s.Gate.Do(ctx, caller, access, func(ctx context.Context, r *gate.Request) (err error) {
		d, err = r.Describe(ctx, req.AAD)
		return describe("describe", req.KeyID, gate.WithCause(ctx, err))
	})
	return d, err
}
