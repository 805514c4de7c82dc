package tablecli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/table/inspect"
)

func inspectCommand(con cmdkit.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "inspect TABLE",
		Short:   "Show which key protects what in a table, and never a key",
		Example: "  keyberg-table inspect metadata/00007-5f0c.metadata.json",
	}
	asJSON := cmd.Flags().Bool("json", false, "print the hierarchy as JSON")
	return onTable(cmd, access{}, func(ctx context.Context, t opened, err error) error {
		if err != nil {
			return forPeople(err)
		}
		report := inspect.Describe(ctx, t.Table)
		if err := printReport(con.Stdout, report, *asJSON); err != nil || len(report.Unread) == 0 {
			return err
		}
		return errors.New("some files could not be read, so the counts are incomplete; the output says why")
	})
}
