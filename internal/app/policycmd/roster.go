package policycmd

import (
	"context"
	"fmt"
	"slices"

	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/gate/ranger"
)

// The words for what someone gets.
const (
	accessAll         = "all"
	accessSomeColumns = "some-columns"
	accessMasked      = "masked"
	accessFiltered    = "filtered"
	// accessByCatalog is whatever the catalog's restrictions leave.
	accessByCatalog = "by-catalog"
	accessDenied    = "denied"
	// accessRefused is for restrictions that cannot be applied.
	accessRefused = "refused"
	accessUnknown = "unknown"
)

// A roster says who may read a table.
type roster struct {
	Table   string   `json:"table"`
	Column  string   `json:"column,omitempty"`
	KeyID   string   `json:"key_id,omitempty"`
	Entries []entry  `json:"who"`
	Notes   []string `json:"notes,omitempty"`
}

type entry struct {
	identity.Subject
	// Access is empty for someone who is only not allowed.
	Access []string `json:"access"`
	// Key says that she may unwrap the table's key.
	Key   bool   `json:"key"`
	Super bool   `json:"super_user,omitempty"`
	Why   string `json:"why"`
	Sight
	Members []identity.Subject `json:"members,omitempty"`
}

func (r *roster) fill(ctx context.Context, g *gate.Gate) error {
	if r.KeyID == "" && len(g.Routes().Protecting(r.Table)) == 0 {
		return fmt.Errorf("table %q is not among the tables of any key, so no policy on tables protects it; "+
			"if it is encrypted, give its --key-id", r.Table)
	}
	subjects, err := g.Subjects(r.KeyID, r.Table)
	if err != nil {
		return err
	}
	hive, err := g.HivePolicies()
	if err != nil {
		return err
	}
	r.Entries = []entry{}
	for _, s := range subjects {
		e, err := r.entryOf(ctx, g, hive, s)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			e = entry{Subject: s, Access: []string{accessUnknown}, Why: err.Error()}
		}
		if hive != nil && s.Kind == identity.Role {
			e.Members = hive.Members(s.Name)
		}
		if len(e.Access) > 0 {
			r.Entries = append(r.Entries, e)
		}
	}
	if hive != nil {
		r.Notes = hive.Doubts(r.Table)
	}
	if hasIndex(g, r.KeyID, r.Table) {
		r.Notes = append(r.Notes, holdersNote)
	}
	return nil
}

// entryOf takes nil policies if there is no Ranger.
func (r *roster) entryOf(ctx context.Context, g *gate.Gate, hive *ranger.Policies, s identity.Subject) (entry, error) {
	a, err := g.ExplainSubject(ctx, s)
	if err != nil {
		return entry{}, err
	}
	key, err := a.DecideHeldBy(ctx, policy.Unwrap, r.KeyID, r.Table)
	if err != nil {
		return entry{}, err
	}
	e := entry{Subject: s, Key: key.Allowed, Super: hive != nil && hive.IsSuper(a.RangerUser())}
	if key.Allowed {
		e.Access = []string{accessAll}
		e.Why = key.Why()
		return e, nil
	}

	sketch, scan, err := a.SketchTable(ctx, r.KeyID, r.Table, r.Column)
	if err != nil {
		return entry{}, err
	}
	e.Why = scan.Why()
	switch {
	case scan.Inapplicable:
		e.Access = []string{accessRefused}
	case sketch.Unsure:
		e.Access = []string{accessUnknown}
	case !scan.Allowed && scan.Denied():
		e.Access = []string{accessDenied}
	case !scan.Allowed && key.DeniedByRule():
		e.Access = []string{accessDenied}
		e.Why = key.Why()
	case scan.Allowed:
		e.Sight = sightOfSketch(sketch, r.Column)
		e.Access = r.describe(e.Sight, sketch.NeedsCatalog)
		if len(e.Columns) == 0 {
			e.Why = HiddenColumn(r.Column).Why
			e.Sight = Sight{}
		}
	}
	return e, nil
}

func (r *roster) describe(s Sight, needsCatalog bool) (access []string) {
	switch {
	case len(s.Columns) == 0:
		return []string{accessDenied}
	case needsCatalog:
		return []string{accessByCatalog}
	}
	if r.Column == "" && (len(s.Hidden) > 0 || !slices.Contains(s.Columns, ranger.OtherColumns)) {
		access = append(access, accessSomeColumns)
	}
	if len(s.Masks) > 0 {
		access = append(access, accessMasked)
	}
	if s.Filter != nil {
		access = append(access, accessFiltered)
	}
	if access == nil {
		return []string{accessAll}
	}
	return access
}
