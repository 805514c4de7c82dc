// Package fromranger turns Ranger's column permissions, masks and row filters
// into the restrictions of one user on one table.
//
// Policies name columns, but files know them by id. So a policy on any name
// that a field has had, in any of the table's schemas, holds for that field.
// Old schemas expire, so a mask or deny on a name that none has refuses the table.
package fromranger

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/gate/ranger"
	"github.com/keyberg/keyberg/internal/table/expr/sqlfilter"
	"github.com/keyberg/keyberg/internal/table/restrict"
)

// ErrDenied says that the user may see no column.
var ErrDenied = errors.New("no column may be selected")

// restrictionsOn is [Restrictions] for one reading of a table's name.
func restrictionsOn(
	p *ranger.Policies, s identity.Principal, database, table string,
	current *iceberg.Schema, history []*iceberg.Schema,
) (restrict.Restrictions, error) {
	policies := p.Table(s, database, table)
	var r restrict.Restrictions
	visible, why := false, ""
	var known []ranger.Path
	for _, column := range columns(current, history) {
		paths := column.allPaths()
		known = append(known, paths...)
		if d := policies.Select(column.Name, paths...); !d.Allowed {
			r.Hidden = append(r.Hidden, column.ID)
			why = cmp.Or(why, d.Why)
			continue
		}
		masks, err := column.masks(policies)
		switch {
		case err != nil && !column.dropped:
			return restrict.Restrictions{}, err
		case err != nil: // only old snapshots have it, so it need not cost today's rows
			r.Hidden = append(r.Hidden, column.ID)
		}
		r.Masks = append(r.Masks, masks...)
		visible = visible || !column.dropped
	}
	if !visible {
		return restrict.Restrictions{}, fmt.Errorf("%w: %s", ErrDenied, why)
	}
	if err := policies.CheckNames(known, someExpired(current, history)); err != nil {
		return restrict.Restrictions{}, err
	}
	filter, err := policies.Filter()
	if err != nil {
		return restrict.Restrictions{}, fmt.Errorf("the row filter: %w", err)
	}
	if filter.Text != "" {
		text, err := sqlfilter.Translate(filter.Text, current, s.User)
		if err != nil {
			return restrict.Restrictions{}, fmt.Errorf("%s: %w", filter.Source, err)
		}
		if string(text) != "true" {
			r.Filter = text
		}
	}
	return r, nil
}

// masks returns the mask of f or, if it has none, those of its members.
func (f *field) masks(policies *ranger.Table) (all []restrict.Mask, err error) {
	mask, err := policies.Mask(f.paths...)
	if err != nil {
		return nil, fmt.Errorf("the mask of %.200q: %w", f.paths[0], err)
	}
	if mask.Text != "" {
		action, err := f.action(mask.Text)
		if err != nil {
			return nil, fmt.Errorf("%s masks %.200q with %.40q, but %w", mask.Source, f.paths[0], mask.Text, err)
		}
		return []restrict.Mask{{FieldID: f.ID, Action: action}}, nil
	}
	for _, member := range f.members {
		masks, err := member.masks(policies)
		if err != nil {
			return nil, err
		}
		all = append(all, masks...)
	}
	return all, nil
}

const (
	toNull  = "replace-with-null"
	toFixed = "mask-to-fixed-value"
	toYear  = "truncate-to-year"
)

// actions are by Ranger's type of mask, and then by the field's type.
var actions = map[string]map[string]string{
	"MASK":              {"string": "mask-alphanum", "int": toFixed, "long": toFixed, "date": toFixed},
	"MASK_SHOW_LAST_4":  {"string": "show-last-4"},
	"MASK_SHOW_FIRST_4": {"string": "show-first-4"},
	// Hive gives NULL for an integer, whose hash could be undone by trying them all.
	"MASK_HASH": {"string": "sha-256-global", "int": toNull, "long": toNull},
	"MASK_DATE_SHOW_YEAR": {
		"date": toYear, "timestamp": toYear, "timestamptz": toYear, "timestamp_ns": toYear, "timestamptz_ns": toYear,
	},
}

func (f *field) action(mask string) (string, error) {
	byType, known := actions[mask]
	action := byType[f.Type.Type()]
	if mask == "MASK_NULL" {
		action, known = toNull, true
	}
	switch {
	case !known:
		return "", errors.New("no Iceberg action is like it; choose one of Ranger's built-in masks")
	case action == "":
		return "", fmt.Errorf("that does not fit the type %s; choose another mask, or deny the column", f.Type.Type())
	case f.inKey:
		return "", errors.New("a map's keys cannot be masked; mask the whole map, or deny the column")
	case action == toNull && f.Required:
		return "", errors.New("that gives NULL and the field is required; choose another mask, or deny the column")
	}
	return action, nil
}
