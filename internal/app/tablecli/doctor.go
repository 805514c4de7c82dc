package tablecli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/app/finding"
	"github.com/keyberg/keyberg/internal/app/tablepolicy"
	"github.com/keyberg/keyberg/internal/base/text"
)

func doctorCommand(con cmdkit.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor --config FILE",
		Short: "Check a daemon's policies and routes against the tables in its catalog, and say what to fix",
		Long: `Check a daemon's policies and routes against the tables in its catalog, and say what to fix.
Exit with 1 if there is a fault. It calls a daemon only for tables whose metadata.json is encrypted.`,
		Example: "  keyberg-table doctor --config keyberg.yaml",
		Args:    cmdkit.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error { return cmdkit.Requires(cmd, "config") },
	}
	var path string
	cmdkit.TextFlag(cmd, &path, "config", "the daemon's config `FILE`")
	asJSON := cmd.Flags().Bool("json", false, "print each finding as a line of JSON")
	conn := cmdkit.Connect(cmd, nil) // for its flags
	cmd.RunE = cmdkit.Work(func(ctx context.Context, _ []string) error {
		ctx, stop := cmdkit.UntilSignal(ctx)
		defer stop()
		return cmdkit.Examine(ctx, con, *asJSON, func(report func(finding.Finding)) {
			err := onSite(con, path, conn, func(site *tablepolicy.Site) error {
				for _, f := range site.Examine(ctx) {
					report(f)
				}
				return nil
			})
			if err != nil {
				report(finding.Finding{Verdict: finding.Fault, Step: "config", Detail: text.Escape(err.Error()),
					Fix: "correct the config, or the file that it names"})
			}
		})
	})
	return cmd
}
