package policy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

// An Impersonation rule says for whom a caller may act, in Trino's terms. Both
// patterns are regular expressions for the whole name.
type Impersonation struct {
	// OriginalUser matches the caller. Empty means any.
	OriginalUser string `yaml:"original_user"`
	// NewUser matches the user. $1, $2 and so on stand for the text that
	// OriginalUser captured.
	NewUser string `yaml:"new_user"`
	// Allow is true if left out.
	Allow *bool `yaml:"allow"`

	original *regexp.Regexp
	fixed    *regexp.Regexp // NewUser, if it takes no captures
}

var capture = regexp.MustCompile(`\$\d+`)

// Check compiles the rule. It must be called before the rule is used.
func (r *Impersonation) Check() (err error) {
	if r.NewUser == "" {
		return errors.New("new_user is missing")
	}
	if r.original, err = compileWhole(cmp.Or(r.OriginalUser, ".*")); err != nil {
		return fmt.Errorf("original_user: %w", err)
	}
	newUser, err := r.newUser(make([]string, r.original.NumSubexp()+1))
	if err != nil {
		return fmt.Errorf("new_user: %w", err)
	}
	if !capture.MatchString(r.NewUser) {
		r.fixed = newUser
	}
	return nil
}

func (r *Impersonation) newUser(captures []string) (*regexp.Regexp, error) {
	if r.fixed != nil {
		return r.fixed, nil
	}
	var missing error
	pattern := capture.ReplaceAllStringFunc(r.NewUser, func(ref string) string {
		n, err := strconv.Atoi(ref[1:])
		if err != nil || n >= len(captures) {
			missing = fmt.Errorf("original_user has no group for %s", ref)
			return ""
		}
		// Quoted, or a caller's name could widen the rule.
		return "(?:" + regexp.QuoteMeta(captures[n]) + ")"
	})
	if missing != nil {
		return nil, missing
	}
	return compileWhole(pattern)
}

func compileWhole(pattern string) (*regexp.Regexp, error) {
	// Compiled alone first, so that a stray ")" cannot undo the anchors.
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, err
	}
	return regexp.Compile(`\A(?:` + pattern + `)\z`)
}

// MayImpersonate reports whether caller may act for user. The first rule that
// matches both decides, and without one the answer is no.
func (p *Policy) MayImpersonate(caller, user string) bool {
	for i := range p.Impersonation {
		r := &p.Impersonation[i]
		captures := r.original.FindStringSubmatch(caller)
		if captures == nil {
			continue
		}
		newUser, err := r.newUser(captures)
		if err != nil {
			return false
		}
		if newUser.MatchString(user) {
			return r.Allow == nil || *r.Allow
		}
	}
	return false
}
