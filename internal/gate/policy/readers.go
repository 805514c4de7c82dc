package policy

import (
	"slices"
	"strings"

	"github.com/keyberg/keyberg/internal/base/glob"
	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/base/tablename"
)

// Readers returns all whom a rule allows or denies [Scan] or [Unwrap] on one of the keys or tables.
func (p *Policy) Readers(keyIDs []glob.Pattern, tables []string) (all []identity.Subject) {
	isOnKey := func(own glob.Pattern) bool { return slices.ContainsFunc(keyIDs, own.Overlaps) }
	isOnTable := func(own string) bool {
		return slices.ContainsFunc(tables, func(table string) bool {
			return tablename.Match(strings.ToLower(own), strings.ToLower(table))
		})
	}
	for i := range p.Rules {
		r := &p.Rules[i]
		isAbout := slices.ContainsFunc(r.Keys, isOnKey) || slices.ContainsFunc(r.Tables, isOnTable)
		if !isAbout || !r.covers(Scan) && !r.covers(Unwrap) {
			continue
		}
		for _, user := range r.Users {
			all = append(all, identity.Subject{Kind: identity.User, Name: user.String()})
		}
		for _, group := range r.Groups {
			all = append(all, identity.Subject{Kind: identity.Group, Name: group.String()})
		}
	}
	return all
}
