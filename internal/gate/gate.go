// Package gate stands between every front end and every key.
//
// [Gate.Do] authorizes a request, runs it and audits it in one call, so a reader
// sees at once whether a path is checked. Its parts are exported only for
// requests that decide many things at once, such as a batch.
package gate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/keyberg/keyberg/internal/fault"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/gate/authn"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/glob"
	"github.com/keyberg/keyberg/internal/limits"
)

// A Gate is safe for concurrent use.
type Gate struct {
	// Tokens names the callers who bring a bearer token. Nil accepts none.
	Tokens *authn.Tokens
	// AccessKeys names the callers who sign as for AWS.
	AccessKeys authn.AccessKeys
	// Policy may be nil, which lets in whoever can reach a listener.
	Policy *policy.Policy
	// Spellings returns every name of the key behind a key id.
	Spellings func(ctx context.Context, keyID string) ([]glob.Pattern, error)
	// Audit may be nil, which records nothing.
	Audit *audit.Log
}

// An Access is what a request wants.
type Access struct {
	Action policy.Action
	KeyID  string
	// Keyless says that the request names no key by its nature. Without it, an
	// empty KeyID is an error.
	Keyless bool
	// NewKeyID is where a rewrap leads. Empty means KeyID.
	NewKeyID string
	// From and To are the files that the daemon itself is to read and write.
	From, To string
}

// Facts are what the audit log says of a request beyond who asked for what.
type Facts struct {
	// Operation tells apart the calls that share an action.
	Operation           string
	Wrapped, NewWrapped []byte
	// Batch holds the wrapped keys, where one line stands for several.
	Batch  [][]byte
	Cached bool
}

// Do runs work if who may have the access, and audits the outcome. Unless Do
// returns nil, nothing that work made may reach the caller. Work may add to facts.
func (g *Gate) Do(ctx context.Context, who Identity, access Access, facts Facts, work func(*Facts) error) error {
	err := g.Authorize(ctx, who, access)
	if err == nil {
		err = work(&facts)
	}
	return cmp.Or(g.Record(who, access, facts, err), err)
}

// Authorize decides without auditing. A denial tells nothing about the key.
func (g *Gate) Authorize(ctx context.Context, who Identity, access Access) error {
	if err := cmp.Or(access.check(), CheckUser(who.User)); err != nil {
		return err
	}
	switch {
	case who.Caller == Anonymous && access.Action == policy.Admin:
		return fault.Denied.Errorf("an anonymous caller never holds \"admin\"; use the daemon's Unix socket")
	case g.Policy == nil:
		return nil
	case who.User != "" && !g.Policy.MayImpersonate(who.Caller, who.User):
		return fault.Denied.Errorf("%s may not act for user %s; that takes a rule under policy.impersonation", who.Caller, fault.Quote(who.User))
	case access.NewKeyID == "" || access.NewKeyID == access.KeyID:
		return g.need(ctx, who, access.Action, access.KeyID)
	}
	// Whoever can move a key to a master key of her own can read it there.
	return cmp.Or(
		g.need(ctx, who, policy.Unwrap, access.KeyID),
		g.need(ctx, who, policy.Wrap, access.NewKeyID),
		g.unlessDenied(ctx, who, policy.Rewrap, access.KeyID),
		g.unlessDenied(ctx, who, policy.Rewrap, access.NewKeyID),
	)
}

func (a Access) check() error {
	if a.Keyless {
		return nil
	}
	if a.NewKeyID != "" {
		return cmp.Or(limits.CheckKeyID(a.KeyID), limits.CheckKeyID(a.NewKeyID))
	}
	return limits.CheckKeyID(a.KeyID)
}

func (g *Gate) need(ctx context.Context, who Identity, action policy.Action, keyID string) error {
	if !g.Policy.Allows(question(who, action, keyID)) {
		return denial(who, action, keyID)
	}
	return g.unlessDenied(ctx, who, action, keyID)
}

func (g *Gate) unlessDenied(ctx context.Context, who Identity, action policy.Action, keyID string) error {
	denied := g.Policy.Denied(question(who, action, keyID))
	switch {
	case keyID == "" && slices.ContainsFunc(denied, glob.Pattern.MatchesAll),
		keyID != "" && slices.ContainsFunc(denied, glob.Literal(keyID).Overlaps):
		return denial(who, action, keyID)
	case keyID == "" || len(denied) == 0:
		return nil
	}
	// Only now, since a KMS may have to be asked for the key's other names.
	spellings, err := g.Spellings(ctx, keyID)
	if errors.Is(err, fault.InvalidRequest) {
		return err
	} else if err != nil {
		return fault.GateUnavailable.Errorf("a deny rule may hold for key %s under another name, and its names cannot be had: %w", fault.Quote(keyID), err)
	}
	for _, spelling := range spellings {
		if slices.ContainsFunc(denied, spelling.Overlaps) {
			return denial(who, action, keyID)
		}
	}
	return nil
}

func question(who Identity, action policy.Action, keyID string) policy.Question {
	return policy.Question{Caller: who.Caller, User: who.User, Action: action, KeyID: keyID}
}

func denial(who Identity, action policy.Action, keyID string) error {
	on := ""
	if keyID != "" {
		on = " on key " + fault.Quote(keyID)
	}
	return fault.Denied.Errorf("%s is not allowed %q%s; see policy.rules in the daemon's config", who, action, on)
}

// Record audits an outcome, which is success if it is nil. It returns an error
// only if the audit log does not take the line.
func (g *Gate) Record(who Identity, access Access, facts Facts, outcome error) error {
	if g.Audit == nil {
		return nil
	}
	line := audit.Line{
		RequestID:      who.RequestID,
		Caller:         who.Caller,
		User:           who.User,
		Source:         who.Source,
		Action:         string(access.Action),
		Operation:      facts.Operation,
		KeyID:          clip(access.KeyID),
		NewKeyID:       clip(access.NewKeyID),
		From:           clip(access.From),
		To:             clip(access.To),
		Fingerprint:    audit.Fingerprint(facts.Wrapped),
		NewFingerprint: audit.Fingerprint(facts.NewWrapped),
		Count:          len(facts.Batch),
		Outcome:        "OK",
		Cached:         facts.Cached,
	}
	for _, wrapped := range facts.Batch {
		line.Fingerprints = append(line.Fingerprints, audit.Fingerprint(wrapped))
	}
	if outcome != nil {
		line.Outcome = string(fault.ReasonOf(outcome))
	}
	return g.Audit.Record(&line)
}

// clip keeps a key id that is past its limit from filling the log.
func clip(keyID string) string { return keyID[:min(len(keyID), limits.KeyID)] }
