package gate

import (
	"context"

	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/keys"
)

// UnwrapForTable opens a key for a trusted engine that will show the request's table, and no
// other, with the user's restrictions.
func (r *Request) UnwrapForTable(ctx context.Context, wrapped []byte) (keys.Key, error) {
	if err := r.require(policy.Scan); err != nil {
		return keys.Key{}, err
	}
	keyID, table := r.access.KeyID, r.access.Table
	if !r.gate.governs(keyID) || table == "" || !r.gate.opts.Policy.Trusts(r.caller.Name) {
		return keys.Key{}, r.denial(r.access, Verdict{why: "it takes a trusted engine, and a table"})
	}
	p, err := r.gate.currentPolicies()
	if err != nil {
		return keys.Key{}, err
	}
	scan, err := r.askTables(policy.Scan, keyID)
	if err != nil {
		return keys.Key{}, err
	}
	if v := scan.on(p, table); !v.Allowed {
		return keys.Key{}, r.denial(r.access, v)
	}
	key, err := r.gate.keys.Unwrap(ctx, r.keyRequest(nil, ""), wrapped)
	if err == nil {
		err = r.checkHolders(ctx, policy.Unwrap, keyID, table, &key)
		r.tables = key.Tables
	}
	return r.release(key, err)
}
