package catalog

import (
	"context"
	"slices"
)

func (c *restCatalog) list(ctx context.Context, l *listing) error { return c.listBelow(ctx, l, nil) }

// listBelow adds the tables of the namespaces within parent.
func (c *restCatalog) listBelow(ctx context.Context, l *listing, parent Name) error {
	children, err := c.namespaces(ctx, parent)
	for _, child := range children {
		namespace := parent.child(child)
		if l.wantsTablesIn(namespace) {
			l.enter(ctx, namespace, func() error { return c.listTables(ctx, l, namespace) })
		}
		if l.wantsNamespacesIn(namespace) {
			l.enter(ctx, namespace, func() error { return c.listBelow(ctx, l, namespace) })
		}
	}
	return err
}

func (c *restCatalog) listTables(ctx context.Context, l *listing, namespace Name) error {
	tables, err := c.tables(ctx, namespace)
	for _, table := range tables {
		l.add(namespace.child(table), "")
	}
	return err
}

func (c *restCatalog) namespaces(ctx context.Context, parent []string) ([]string, error) {
	if len(parent) == 0 {
		return c.names(ctx, c.base+"namespaces?", nil, errWrongURL)
	}
	spelled, err := c.spell(parent)
	if err != nil {
		return nil, err
	}
	return c.names(ctx, c.base+"namespaces?parent="+spelled+"&", parent, errNamespaceGone)
}

func (c *restCatalog) tables(ctx context.Context, namespace []string) ([]string, error) {
	address, err := c.tablesURL(namespace)
	if err != nil {
		return nil, err
	}
	return c.names(ctx, address+"?", namespace, errNamespaceGone)
}

// names returns the last names of the namespaces or tables in parent, from all the pages of a list.
// The address ends where a parameter may follow.
func (c *restCatalog) names(ctx context.Context, address string, parent []string, ifMissing error) ([]string, error) {
	var names []string
	token := ""
	for range maxPages {
		var page struct {
			Namespaces  [][]string
			Identifiers []struct{ Name string }
			Next        string `json:"next-page-token"`
		}
		if err := c.get(ctx, address+"pageToken="+escape(token), nil, &page, ifMissing); err != nil {
			return nil, err
		}
		for _, levels := range page.Namespaces {
			// A catalog with one level may ignore the parent, and list its top again. Another may list all depths.
			if len(levels) > len(parent) && slices.Equal(levels[:len(parent)], parent) {
				names = append(names, levels[len(parent)])
			}
		}
		for _, table := range page.Identifiers {
			names = append(names, table.Name)
		}
		switch {
		case len(names) > maxListed:
			return nil, errTooMany
		case page.Next == "":
			slices.Sort(names)
			return slices.Compact(names), nil
		}
		token = page.Next
	}
	return nil, errEndless
}
