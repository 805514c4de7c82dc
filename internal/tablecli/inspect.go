package tablecli

import (
	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/internal/cli"
)

func inspectCommand(cli.Streams) *cobra.Command { return &cobra.Command{Use: "inspect TABLE"} }
