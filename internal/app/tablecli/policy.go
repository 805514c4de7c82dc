package tablecli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/app/policycmd"
	"github.com/keyberg/keyberg/internal/app/tablepolicy"
	"github.com/keyberg/keyberg/internal/gate"
)

func policyCommand(con cmdkit.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check --config FILE --user NAME --table DB.TABLE [--column NAME]",
		Short: "Say what the reader would show a user of a table, and why",
		Long: `Say what the reader would show a user of a table, and why. It takes the daemon's config, and finds
the table in its catalog. It calls a daemon only for a table whose metadata.json is encrypted.

The exit status is 0 for allow, 1 for deny, and 2 if it cannot tell.`,
		Example: "  keyberg-table policy check --config keyberg.yaml --user ann --table sales.orders",
		Args:    cmdkit.NoArgs,
	}
	q := policycmd.Question{Action: "select"}
	q.AddFlags(cmd)
	cmdkit.TextFlag(cmd, &q.Action, "action", "the `ACTION`, which can only be select")
	conn := cmdkit.Connect(cmd, nil) // for its flags
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if !q.AsksForScan() {
			return errors.New(`--action can only be select here; ask "keyberg policy check" about the others`)
		}
		return q.CheckUsage(cmd, "table")
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		var answer policycmd.Answer
		err := onSite(con, q.Config, conn, func(site *tablepolicy.Site) (err error) {
			answer, err = q.Ask(ctx, con, site.Gate, func(a *gate.Authorizer) (policycmd.Answer, error) {
				return site.Check(ctx, a, q.Table, q.Column)
			})
			return err
		})
		return q.Conclude(con, answer, err)
	}
	return cmdkit.Group(&cobra.Command{Use: "policy", Short: "Work with the policy", Example: cmd.Example}, cmd)
}

// onSite opens a daemon's config. The daemon itself need not run, unless a table's metadata.json is encrypted.
func onSite(con cmdkit.Console, path string, conn *cmdkit.Connection, use func(*tablepolicy.Site) error) error {
	c, unusable := client.New(conn.Config())
	if unusable == nil {
		defer c.Close()
	}
	unwrap := func(ctx context.Context, keyID string, wrapped []byte) ([]byte, error) {
		if unusable != nil {
			return nil, unusable
		}
		key, err := c.UnwrapKey(ctx, client.UnwrapRequest{KeyID: keyID, Wrapped: wrapped})
		return key.Plaintext, err
	}
	return tablepolicy.Open(path, unwrap, policycmd.Logger(con), use)
}
