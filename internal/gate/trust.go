package gate

import (
	"context"
	"slices"

	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/keys"
)

// trustedCapability returns the caller's capability if it is a trusted engine, and else "".
// Without a policy, that is for a hub to judge.
func (a *Authorizer) trustedCapability() string {
	p := a.gate.opts.Policy
	if a.caller.Capability == "" || p != nil && !p.Trusts(a.caller.Name) {
		return ""
	}
	return a.caller.Capability
}

// decideForEngine lets a trusted engine have a key that its user may scan, but not unwrap. It is only
// for keys whose tables the daemon does not know. For the others an engine must use [Gate.OpenTable].
func (a *Authorizer) decideForEngine(ctx context.Context, keyID string) (Verdict, error) {
	v, err := a.decide(ctx, policy.Scan, keyID, allowNeeded)
	if err != nil || !v.Allowed {
		return v, err
	}
	names, err := a.namesForEngine(ctx, keyID)
	if err != nil {
		return Verdict{}, err
	}
	if denied, ok := a.deniedOn(a.aboutEngine(), names); ok {
		return denied, nil
	}
	// Otherwise a table of the user's own, under an alias of the key, would open another table's files.
	own := a.gate.keys.Tables(keyID)
	if slices.ContainsFunc(names.Tables, func(table string) bool { return !slices.Contains(own, table) }) {
		return Verdict{why: "under another name the key protects tables that this name's route does not list"}, nil
	}
	return Verdict{Allowed: true, why: `the engine is trusted to apply restrictions, and for "scan" ` + v.Why()}, nil
}

// aboutEngine asks whether a key may reach the caller, whichever user it is for.
func (a *Authorizer) aboutEngine() policy.Question {
	return policy.Question{Caller: a.self, Action: policy.Unwrap}
}

// namesForEngine asks a KMS for a key's other names only if they could matter.
func (a *Authorizer) namesForEngine(ctx context.Context, keyID string) (keys.Names, error) {
	if a.gate.opts.Policy.DeniesSomeKey(a.aboutEngine()) || a.gate.keys.MayProtectMore(keyID) {
		return a.names(ctx, keyID)
	}
	return keys.Literally(keyID), nil
}
