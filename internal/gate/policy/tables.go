package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keyberg/keyberg/internal/base/glob"
	"github.com/keyberg/keyberg/internal/base/tablename"
	"github.com/keyberg/keyberg/internal/gate/typo"
)

// As with keys, an allow holds for a table as the rule spells it. A deny holds in any
// case, since to some catalogs that is the same table.

func (r *Rule) checkTables() error {
	switch {
	case len(r.Keys) > 0:
		return errors.New("the rule names both keys and tables; give each a rule of its own")
	case slices.Contains(r.Actions, Admin):
		return errors.New(`"admin" holds for the whole daemon, not for some tables; give it a rule of its own`)
	}
	for _, table := range r.Tables {
		err := typo.Check(table)
		if err == nil && r.Effect == Deny {
			err = typo.CheckDeniedKey(table)
		}
		if err == nil && !tablename.IsWhole(table) {
			err = fmt.Errorf(`%q is no table's name; write it as in "sales.orders" or "sales.*"`, table)
		}
		if err != nil {
			return fmt.Errorf("tables: %w", err)
		}
	}
	return nil
}

// firstOn returns the first rule that may be about a name or pattern and that accept likes, or -1.
func (p *Policy) firstOn(table string, accept func(*Rule) bool) int {
	first := -1
	if p.index().tables.IsEmpty() {
		return first
	}
	for i := range p.index().tables.Overlapping(glob.Compile(strings.ToLower(table))) {
		if (first < 0 || i < first) && accept(&p.Rules[i]) {
			first = i
		}
	}
	return first
}

// AllowingTable returns the first rule that allows q's action on every table that a name or
// pattern stands for, or -1.
func (p *Policy) AllowingTable(q Question, table string) int {
	// Only a star in the rule matches a star in the pattern.
	return p.firstOn(table, func(r *Rule) bool {
		return r.allows(q.Actor, q.Action) && tablename.MatchAny(r.Tables, table)
	})
}

// AllowingSomeTable returns the first rule that allows q's action on a table that the pattern stands for, or -1.
func (p *Policy) AllowingSomeTable(q Question, pattern string) int {
	overlaps := func(table string) bool { return tablename.Overlap(table, pattern) }
	return p.firstOn(pattern, func(r *Rule) bool {
		return r.allows(q.Actor, q.Action) && slices.ContainsFunc(r.Tables, overlaps)
	})
}

// DenyingTable returns the first rule that denies q's action to either of its parties on a
// table that a name or pattern stands for, or -1.
func (p *Policy) DenyingTable(q Question, table string) int {
	return p.firstOn(table, func(r *Rule) bool {
		return r.deniesOn(table) && r.covers(q.Action) && (r.mayName(q.Caller) || r.mayName(q.Actor))
	})
}

// Restricts reports whether a rule denies anybody anything on a table.
func (p *Policy) Restricts(table string) bool {
	return p.firstOn(table, func(r *Rule) bool { return r.deniesOn(table) }) >= 0
}

func (r *Rule) deniesOn(table string) bool {
	return r.Effect == Deny && slices.ContainsFunc(r.Tables, func(own string) bool {
		return tablename.Overlap(strings.ToLower(own), strings.ToLower(table))
	})
}
