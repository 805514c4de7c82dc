package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/app/cmdkit"
)

func purgeCommand(con cmdkit.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "purge",
		Short:   "Wipe the daemon's cache, so that a revoked key stops working now",
		Example: "  keyberg purge\n  keyberg purge --key-id sales",
		Args:    cmdkit.NoArgs,
	}
	keyID := cmd.Flags().String("key-id", "", "wipe only what is under the master key `ID`, by any of its names")
	cmdkit.Connect(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		if cmd.Flags().Changed("key-id") {
			return purgeKey(ctx, con, c, *keyID)
		}
		entries, err := c.Purge(ctx)
		if err != nil {
			return err
		}
		con.Sayf("Cached keys wiped: %d", entries)
		return nil
	})
	return cmd
}

func purgeKey(ctx context.Context, con cmdkit.Console, c *client.Client, keyID string) error {
	purged, err := c.PurgeKey(ctx, keyID)
	if err != nil {
		return err
	}
	con.Sayf("Cached keys wiped: %d", purged.Entries)
	for _, provider := range purged.WholeProviders {
		con.Sayf("The provider %q did not tell the key's other names, so all its keys were wiped.", provider)
	}
	return nil
}
