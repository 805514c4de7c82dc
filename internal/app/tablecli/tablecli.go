// Package tablecli is the keyberg-table command. As in package cli, a command only
// translates between a shell and the package that does the work.
package tablecli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
)

// Run runs a command line and returns its exit status.
func Run(ctx context.Context, args []string, con cmdkit.Console) int {
	con.Program = "keyberg-table"
	return cmdkit.Run(ctx, args, con, rootCommand)
}

func rootCommand(con cmdkit.Console) *cobra.Command {
	return cmdkit.Root(con, &cobra.Command{
		Use:     "keyberg-table",
		Short:   "keyberg-table inspects, verifies, reads and serves encrypted Iceberg tables, and never changes them",
		Example: "  keyberg-table verify s3://lake/sales/orders/metadata/00007-5f0c.metadata.json",
	},
		inspectCommand(con), verifyCommand(con), inventoryCommand(con), readCommand(con), serveCommand(con),
		policyCommand(con), doctorCommand(con),
	)
}
