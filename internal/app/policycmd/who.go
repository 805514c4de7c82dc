package policycmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/base/text"
	"github.com/keyberg/keyberg/internal/gate"
)

// Who returns "keyberg policy who".
func Who(con cmdkit.Console, withGate WithGate) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "who --config FILE --table DB.TABLE [--column NAME]",
		Short: "List the users, groups and roles that may read a table, and what each gets",
		Long: `List the users, groups and roles that may read a table, and what each gets. It needs no daemon.

A user is shown with the rights of her groups and roles. A group or role is shown as
someone who is in it and in no other. KEY says who gets the key, and so needs no reader.`,
		Example: "  keyberg policy who --config keyberg.yaml --table sales.orders --column card",
		Args:    cmdkit.NoArgs,
	}
	var path string
	var r roster
	cmdkit.TextFlag(cmd, &path, "config", "the daemon's config `FILE`")
	cmdkit.TextFlag(cmd, &r.Table, "table", "the table, as `DB.TABLE`")
	cmdkit.TextFlag(cmd, &r.Column, "column", "the `NAME` of one of its columns")
	cmdkit.TextFlag(cmd, &r.KeyID, "key-id", "the `ID` of the table's master key (default: any whose tables name it)")
	asJSON := cmd.Flags().Bool("json", false, "print the list as JSON")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := errors.Join(cmdkit.Requires(cmd, "config"), cmdkit.Requires(cmd, "table")); err != nil {
			return err
		}
		return checkTable(r.Table)
	}
	cmd.RunE = cmdkit.Work(func(ctx context.Context, _ []string) error {
		if err := withGate.ofFile(con, path, func(g *gate.Gate) error { return r.fill(ctx, g) }); err != nil {
			return err
		}
		if *asJSON {
			return con.PrintJSON(r)
		}
		return r.print(con)
	})
	return cmd
}

func (r *roster) print(con cmdkit.Console) error {
	grid := tabwriter.NewWriter(con.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(grid, "KIND\tNAME\tACCESS\tKEY\tDETAIL")
	for _, e := range r.Entries {
		key := "no"
		if e.Key {
			key = "yes"
		}
		start := fmt.Sprintf("%s\t%s\t%s\t%s", e.Kind, text.Printable(e.Name), strings.Join(e.Access, ","), key)
		for _, line := range e.details() {
			fmt.Fprintf(grid, "%s\t%s\n", start, text.Escape(line))
			start = "\t\t\t"
		}
	}
	if err := grid.Flush(); err != nil {
		return err
	}
	for _, note := range r.Notes {
		con.Sayf("%s", text.Escape(note))
	}
	return nil
}

func (e *entry) details() []string {
	lines := []string{e.Why}
	if !slices.Equal(e.Access, []string{accessAll}) {
		lines = append(lines, e.lines()...)
	}
	var members []string
	for _, m := range e.Members {
		members = append(members, fmt.Sprintf("%s %s", m.Kind, text.Printable(m.Name)))
	}
	if len(members) > 0 {
		lines = append(lines, "members: "+strings.Join(members, ", "))
	}
	return lines
}
