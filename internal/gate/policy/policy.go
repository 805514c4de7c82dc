// Package policy decides who may do what with which key.
//
// What no rule allows is denied, and a deny wins over any allow. An allow holds
// for the key id as the rule spells it; a deny holds for every name of that key.
package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keyberg/keyberg/internal/glob"
)

// An Action is something that a rule allows or denies.
type Action string

// The actions.
const (
	Wrap     Action = "wrap"
	Unwrap   Action = "unwrap"
	Generate Action = "generate"
	Rewrap   Action = "rewrap"
	Encrypt  Action = "encrypt"
	Decrypt  Action = "decrypt"
	List     Action = "list"
	Scan     Action = "scan"
	Admin    Action = "admin"

	// everything stands for all actions in a rule.
	everything Action = "*"
)

// Uses returns the actions that use a master key.
func Uses() []Action { return []Action{Wrap, Unwrap, Generate, Rewrap, Encrypt, Decrypt, Scan} }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (a *Action) UnmarshalText(text []byte) error {
	known := append(Uses(), List, Admin, everything)
	if *a = Action(text); !slices.Contains(known, *a) {
		return fmt.Errorf("%q is no action; use one of %q", text, known)
	}
	return nil
}

// An Effect is what a rule does. The zero value allows.
type Effect string

// The effects.
const (
	Allow Effect = "allow"
	Deny  Effect = "deny"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (e *Effect) UnmarshalText(text []byte) error {
	if *e = Effect(text); *e != Allow && *e != Deny {
		return fmt.Errorf("%q is no effect; use %s or %s", text, Allow, Deny)
	}
	return nil
}

// A Rule allows or denies actions on keys.
type Rule struct {
	// Users match callers and users alike.
	Users []glob.Pattern `yaml:"users"`
	// Keys may be left out of a rule about [Admin] alone.
	Keys    []glob.Pattern `yaml:"keys"`
	Actions []Action       `yaml:"actions"`
	Effect  Effect         `yaml:"effect"`
}

// Check refuses a rule that would not do what it seems to say.
func (r *Rule) Check() error {
	for _, user := range r.Users {
		if uid, ok := strings.CutPrefix(user.String(), "uid:"); ok && (uid == "" || strings.Trim(uid, "0123456789*") != "") {
			return fmt.Errorf("%q can match nobody; write the number, as in \"uid:185\"", user)
		}
	}
	switch {
	case len(r.Users) == 0:
		return errors.New(`the rule names no users; write users: ["*"] for everyone`)
	case len(r.Actions) == 0:
		return errors.New(`the rule names no actions; write actions: ["*"] for all`)
	case len(r.Keys) == 0 && !slices.Equal(r.Actions, []Action{Admin}):
		return errors.New(`the rule names no keys; write keys: ["*"] for all`)
	case slices.Contains(r.Actions, Admin) && !r.coversAllKeys():
		return errors.New(`"admin" holds for the whole daemon, not for some keys; give it a rule of its own without keys`)
	}
	return nil
}

func (r *Rule) coversAllKeys() bool {
	return len(r.Keys) == 0 || slices.ContainsFunc(r.Keys, glob.Pattern.MatchesAll)
}

func (r *Rule) covers(action Action) bool {
	return slices.Contains(r.Actions, action) ||
		slices.Contains(r.Actions, everything) && (action != Admin || r.coversAllKeys())
}

// A Policy is safe for concurrent use, and does not change.
type Policy struct {
	Rules         []Rule          `yaml:"rules"`
	Impersonation []Impersonation `yaml:"impersonation"`
}

// Check refuses a policy that would deny everything.
func (p *Policy) Check() error {
	if len(p.Rules) == 0 {
		return errors.New("it has no rules, and so would deny everything; add some, or remove the section")
	}
	return nil
}

// Anonymous is the caller on a listener that cannot tell who calls.
const Anonymous = "anonymous"

// SpellsCaller reports whether name has the form of a caller's, not a user's.
func SpellsCaller(name string) bool {
	kind, _, hasKind := strings.Cut(name, ":")
	return name == Anonymous || hasKind && (kind == "uid" || kind == "cert" || kind == "jwt" || kind == "aws")
}

// A Question asks about one action.
type Question struct {
	Caller string
	// User is empty if the caller acts for itself.
	User   string
	Action Action
	// KeyID is empty for an action that names no key.
	KeyID string
}

// Allows reports whether some rule allows q. A caller who acts for a user has
// that user's rights and not its own, except that a user never brings [Admin].
func (p *Policy) Allows(q Question) bool {
	named := func(p glob.Pattern) bool { return p.Match(q.User) }
	if q.User == "" || q.Action == Admin {
		// A pattern for users, such as "u*", must not let in every uid.
		named = func(p glob.Pattern) bool { return p.Match(q.Caller) && (p.MatchesAll() || SpellsCaller(p.String())) }
	}
	for i := range p.Rules {
		r := &p.Rules[i]
		if r.Effect != Deny && r.covers(q.Action) && slices.ContainsFunc(r.Users, named) && (q.KeyID == "" || matches(r.Keys, q.KeyID)) {
			return true
		}
	}
	return false
}

// Denied returns the keys on which q's action is denied to its caller or its user.
func (p *Policy) Denied(q Question) (keys []glob.Pattern) {
	for i := range p.Rules {
		r := &p.Rules[i]
		if r.Effect == Deny && r.covers(q.Action) && (matches(r.Users, q.Caller) || q.User != "" && matches(r.Users, q.User)) {
			if r.coversAllKeys() {
				return []glob.Pattern{glob.Compile("*")}
			}
			keys = append(keys, r.Keys...)
		}
	}
	return keys
}

func matches(patterns []glob.Pattern, name string) bool {
	return slices.ContainsFunc(patterns, func(p glob.Pattern) bool { return p.Match(name) })
}
