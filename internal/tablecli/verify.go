package tablecli

import (
	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/internal/cli"
)

func verifyCommand(cli.Streams) *cobra.Command { return &cobra.Command{Use: "verify TABLE"} }
