package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/app/doctor"
)

func doctorCommand(con cmdkit.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [--config FILE] [--key-id ID]...",
		Short: "Check the config, the socket, credentials and each route, and say what to fix",
		Long: `Check the config, the socket, credentials and each route, and say what to fix.
Exit with 1 if there is a fault.

On each route it generates or wraps a data key, as the policy allows, unwraps it and
throws it away. If it cannot call the daemon, it calls the config's providers itself.
With --user, it looks up that user's groups as the config says.`,
		Example: `  keyberg doctor
  keyberg doctor --config keyberg.yaml --key-id sales --key-id pii`,
		Args: cmdkit.NoArgs,
	}
	var opts doctor.Options
	conn := cmdkit.Connect(cmd, nil) // for its flags: to the doctor, a client that cannot be made is one more finding
	cmdkit.TextFlag(cmd, &opts.ConfigFile, "config",
		"the daemon's config `FILE`, whose listener is then the default for --addr")
	const keyIDUsage = "the `ID` of a master key to try; may be repeated (default: one for each route)"
	cmd.Flags().Func("key-id", keyIDUsage, func(value string) error {
		id, err := cmdkit.NonEmpty(value)
		opts.KeyIDs = append(opts.KeyIDs, id)
		return err
	})
	asJSON := cmd.Flags().Bool("json", false, "print each finding as a line of JSON")
	cmdkit.Complete(cmd, "key-id", conn.CompleteKeyID)
	cmd.RunE = cmdkit.Work(func(ctx context.Context, _ []string) error {
		ctx, stop := cmdkit.UntilSignal(ctx)
		defer stop()
		opts.Client = conn.Config()
		return cmdkit.Examine(ctx, con, *asJSON, func(report func(doctor.Finding)) { doctor.Run(ctx, opts, report) })
	})
	return cmd
}
