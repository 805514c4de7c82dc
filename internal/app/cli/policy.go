package cli

import (
	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/app/daemon"
	"github.com/keyberg/keyberg/internal/app/policycmd"
)

func policyCommand(con cmdkit.Console) *cobra.Command {
	check := policycmd.Check(con, daemon.WithGate)
	group := &cobra.Command{Use: "policy", Short: "Work with the policy", Example: check.Example}
	return cmdkit.Group(group, check, policycmd.Who(con, daemon.WithGate))
}
