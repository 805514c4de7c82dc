package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/app/daemon"
	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/base/tablename"
	"github.com/keyberg/keyberg/internal/base/wire"
	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/gate/ranger"
)

const (
	exitDenied     cmdkit.ExitStatus = 1
	exitCannotTell cmdkit.ExitStatus = 2
)

type policyFlags struct {
	config, user, caller string
	groups               []string
	action, keyID        string
	table, column        string
	capability           string
}

func policyCommand(con cmdkit.Console) *cobra.Command {
	const example = `  keyberg policy check --config keyberg.yaml --user ann --action unwrap --key-id sales
  keyberg policy check --config keyberg.yaml --user ann --group analysts --action select --table sales.orders`
	var f policyFlags
	cmd := &cobra.Command{
		Use:   "check --config FILE --user NAME --action ACTION [--key-id ID | --table DB.TABLE [--column NAME]]",
		Short: "Say what a config's policy decides, and why",
		Long: `Say what a config's policy decides, and why. It needs no daemon, and asks the directory,
Ranger and the KMS as one would. With --table, the action is one of Ranger's Hive service.

The exit status is 0 for allow, 1 for deny, and 2 if it cannot tell.`,
		Example: example,
		Args:    cmdkit.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error { return f.checkUsage(cmd) },
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), con) },
	}
	cmdkit.TextFlag(cmd, &f.config, "config", "the daemon's config `FILE`")
	cmdkit.TextFlag(cmd, &f.user, "user", "the user's `NAME`, or a caller's such as uid:185")
	cmdkit.TextFlag(cmd, &f.caller, "caller", "the `CALLER` that names the user, to check impersonation too")
	cmd.Flags().StringArrayVar(&f.groups, "group", nil,
		"take the user to be in this `GROUP`, and look none up; may be repeated")
	cmdkit.TextFlag(cmd, &f.action, "action", "the `ACTION`, such as unwrap, or for a table select")
	cmdkit.TextFlag(cmd, &f.keyID, "key-id", "the master key's `ID`")
	cmdkit.TextFlag(cmd, &f.table, "table", "the table, as `DB.TABLE`")
	cmdkit.TextFlag(cmd, &f.column, "column", "the `NAME` of one of its columns")
	cmdkit.Flag(cmd, &f.capability, knownCapability, "capability",
		"take the caller to declare this `NAME`: read-restrictions")
	return cmdkit.Group(&cobra.Command{Use: "policy", Short: "Work with the policy", Example: example}, cmd)
}

func knownCapability(name string) (string, error) {
	if name != wire.ReadRestrictions {
		return "", fmt.Errorf("it must be %s", wire.ReadRestrictions)
	}
	return name, nil
}

func (f *policyFlags) checkUsage(cmd *cobra.Command) error {
	for _, flag := range []string{"config", "user", "action"} {
		if err := cmdkit.Requires(cmd, flag); err != nil {
			return err
		}
	}
	switch action := policy.Action(f.action); {
	case f.caller != "" && !policy.SpellsCaller(f.caller):
		return errors.New("--caller is no caller's name; write it as uid:185, cert:… or jwt:…")
	case f.capability != "" && f.caller == "" && !policy.SpellsCaller(f.user):
		return errors.New("--capability needs --caller, to say which engine declares it")
	case f.table != "":
		if !tablename.IsWhole(f.table) {
			return errors.New("--table needs its database, as in sales.orders")
		}
		return cmdkit.Excludes(cmd, "table", "key-id")
	case f.column != "" || f.action == "select":
		return errors.New("--table is missing")
	case f.action == "*":
		return errors.New("--action takes one action")
	case f.keyID == "" && action != policy.Admin && action != policy.List:
		return errors.Join(action.UnmarshalText([]byte(f.action)), cmdkit.Requires(cmd, "key-id"))
	default:
		return action.UnmarshalText([]byte(f.action))
	}
}

func (f *policyFlags) run(ctx context.Context, con cmdkit.Console) error {
	var verdict gate.Verdict
	cfg, err := config.Load(f.config, config.ParseEither)
	if err == nil {
		logger := slog.New(slog.NewTextHandler(con.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
		err = daemon.WithGate(cfg, logger, func(g *gate.Gate) (err error) {
			verdict, err = f.decide(ctx, con, g)
			return err
		})
	}
	switch {
	case errors.Is(err, fault.Denied):
		fmt.Fprintln(con.Stdout, "deny:", err)
		return exitDenied
	case err != nil:
		con.Complain(fmt.Errorf("cannot tell: %w", err))
		return exitCannotTell
	case !verdict.Allowed:
		fmt.Fprintln(con.Stdout, "deny:", verdict.Why())
		return exitDenied
	}
	fmt.Fprintln(con.Stdout, "allow:", verdict.Why())
	return nil
}

func (f *policyFlags) decide(ctx context.Context, con cmdkit.Console, g *gate.Gate) (gate.Verdict, error) {
	who := identity.Caller{Name: f.caller, User: f.user}
	if f.caller == "" && policy.SpellsCaller(f.user) {
		who = identity.Caller{Name: f.user}
	}
	who.Capability = f.capability
	authorizer, err := g.Explain(ctx, who, f.groups)
	if err != nil {
		return gate.Verdict{}, err
	}
	if actor := authorizer.Actor(); actor.WhyUnknown != nil {
		con.Sayf("user %q is denied whatever a group could withhold, since %v", actor.User, actor.WhyUnknown)
	} else if actor.User != "" && !actor.GroupsUnknown {
		con.Sayf("user %q is in the groups %q", actor.User, actor.Groups)
	}
	if f.table != "" {
		database, table := tablename.Split(f.table)
		verdict, err := authorizer.DecideTable(f.action, database, table, f.column)
		if verdict.Allowed && strings.EqualFold(f.action, "select") {
			policies, err := g.HivePolicies()
			if err != nil {
				return gate.Verdict{}, err
			}
			sayRestrictions(con, policies.Table(authorizer.RangerUser(), database, table), f.column)
		}
		return verdict, err
	}
	return authorizer.Decide(ctx, gate.Access{Action: policy.Action(f.action), KeyID: f.keyID, Keyless: f.keyID == ""})
}

// sayRestrictions keeps an allow from being taken for one of the raw rows.
func sayRestrictions(con cmdkit.Console, table *ranger.Table, column string) {
	filter, err := table.Filter()
	var mask ranger.Restriction
	if err == nil && column != "" {
		mask, err = table.Mask(ranger.Path{column})
	}
	if err != nil {
		con.Sayf("the reader would refuse the table: %v", err)
	}
	if filter.Text != "" {
		con.Sayf("%s filters the rows by %q", filter.Source, filter.Text)
	}
	if mask.Text != "" {
		con.Sayf("%s masks the column with %q", mask.Source, mask.Text)
	}
}
