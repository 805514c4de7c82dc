package usergroups

import (
	"cmp"
	"fmt"

	"github.com/go-ldap/ldap/v3"
)

// maxReferrals bounds those that one search follows, and so ends a loop.
const maxReferrals = 100

// A search gathers the entries that match a filter, from the first server and from
// those that it refers to.
type search struct {
	session    *session
	filter     string
	attributes []string
	// anyWillDo ends the search at its first entry.
	anyWillDo bool

	entries []*ldap.Entry
	// followed counts the referrals that were followed.
	followed int
	// gap says why a part of the directory was not searched, if one that matters was not.
	gap error
}

// search returns what it finds under base. The caller must mind the result's gap.
func (s *session) search(base, filter string, attributes ...string) (*search, error) {
	found := &search{session: s, filter: filter, attributes: attributes}
	return found, found.under(s.first, base)
}

// searchAll returns all entries that match, or fails.
func (s *session) searchAll(base, filter string, attributes ...string) ([]*ldap.Entry, error) {
	found, err := s.search(base, filter, attributes...)
	return found.entries, cmp.Or(err, found.gap)
}

// exists reports whether any entry matches.
func (s *session) exists(base, filter string) (bool, error) {
	const noAttributes = "1.1"
	found := &search{session: s, filter: filter, attributes: []string{noAttributes}, anyWillDo: true}
	err := found.under(s.first, base)
	if len(found.entries) > 0 || ldap.IsErrorWithCode(err, ldap.LDAPResultSizeLimitExceeded) {
		return true, nil
	}
	return false, cmp.Or(err, found.gap)
}

// wasReferred reports whether a part that is not ignored lies at another server.
func (s *search) wasReferred() bool { return s.followed > 0 || s.gap != nil }

func (s *search) under(at server, base string) error {
	conn, err := s.session.connectionTo(at)
	if err != nil {
		return err
	}
	request := &ldap.SearchRequest{
		BaseDN: base, Scope: ldap.ScopeWholeSubtree, DerefAliases: ldap.DerefAlways,
		TimeLimit: s.session.searchSeconds, Filter: s.filter, Attributes: s.attributes,
	}
	if s.anyWillDo {
		request.SizeLimit = 1
	}
	conn.setDeadline()
	result, err := conn.Search(request)
	conn.clearDeadline()
	if elsewhere := referralsOf(err); len(elsewhere) > 0 {
		return s.follow(base, elsewhere...)
	}
	if ldap.IsErrorAnyOf(err, ldap.LDAPResultSizeLimitExceeded, ldap.LDAPResultAdminLimitExceeded) {
		return fmt.Errorf("%w: %w; raise the server's limit for the bind user", errUnclear, err)
	}
	if err != nil {
		return fmt.Errorf("search under %q: %w", base, err)
	}
	s.entries = append(s.entries, result.Entries...)
	for _, address := range result.Referrals {
		if s.anyWillDo && len(s.entries) > 0 {
			break
		}
		if err := s.follow(base, address); err != nil {
			return err
		}
	}
	return nil
}

// follow deals with a part of base that each of the addresses holds.
func (s *search) follow(base string, addresses ...string) error {
	rules := s.session.referrals
	var gap error
	for _, address := range addresses {
		r, err := parseReferral(address, base)
		if err != nil {
			gap = err
			continue
		}
		if rules.ignores(r) {
			return nil
		}
		if at, isNamed := rules.serverFor(r); isNamed {
			return s.continueAt(at, r.base)
		}
		gap = fmt.Errorf("%w: a part of %q is at %q; add that server to groups.ldap.referrals.follow, "+
			"or if no group there matters, add %q to groups.ldap.referrals.ignore", errUnclear, base, address, r.base)
	}
	s.gap = cmp.Or(s.gap, gap)
	return nil
}

func (s *search) continueAt(at server, base string) error {
	s.followed++
	if s.followed > maxReferrals {
		return fmt.Errorf("%w: one search met over %d referrals; do they form a loop at %q?",
			errUnclear, maxReferrals, base)
	}
	followed := s.followed
	err := s.under(at, base)
	// Only the last referral is named, or a loop would name a hundred.
	if err != nil && s.followed == followed {
		return fmt.Errorf("referral to %s: %w", at.address, err)
	}
	return err
}
