package policycmd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/base/tablename"
	"github.com/keyberg/keyberg/internal/base/wire"
	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/policy"
)

// WithGate calls use with the gate of a config, and changes nothing.
type WithGate func(cfg config.Program, logger *slog.Logger, use func(*gate.Gate) error) error

func (withGate WithGate) ofFile(con cmdkit.Console, path string, use func(*gate.Gate) error) error {
	cfg, err := config.Load(path, config.ParseEither)
	if err != nil {
		return err
	}
	return withGate(cfg, Logger(con), use)
}

type check struct {
	Question
	keyID string
}

// Check returns "keyberg policy check".
func Check(con cmdkit.Console, withGate WithGate) *cobra.Command {
	var c check
	cmd := &cobra.Command{
		Use:   "check --config FILE --user NAME --action ACTION [--key-id ID] [--table DB.TABLE [--column NAME]]",
		Short: "Say what a config's policy decides, and why",
		Long: `Say what a config's policy decides, and why. It needs no daemon, and asks the directory,
Ranger and the KMS as one would. With --table, "select" asks what the reader shows of the
table, and "unwrap" asks about the table's key. Any other action is then one of Ranger's.

The exit status is 0 for allow, 1 for deny, and 2 if it cannot tell. Whether masks and
filters fit a table is for "keyberg-table policy check" to tell.`,
		Example: `  keyberg policy check --config keyberg.yaml --user ann --action unwrap --table sales.orders
  keyberg policy check --config keyberg.yaml --user ann --group analysts --action select --table sales.orders`,
		Args:    cmdkit.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error { return c.checkUsage(cmd) },
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		var answer Answer
		err := withGate.ofFile(con, c.Config, func(g *gate.Gate) (err error) {
			answer, err = c.Ask(ctx, con, g, func(a *gate.Authorizer) (Answer, error) { return c.decide(ctx, g, a) })
			return err
		})
		return c.Conclude(con, answer, err)
	}
	c.AddFlags(cmd)
	cmdkit.TextFlag(cmd, &c.Action, "action", "the `ACTION`, such as unwrap, or for a table select")
	cmdkit.TextFlag(cmd, &c.keyID, "key-id", "the master key's `ID`")
	cmdkit.Flag(cmd, &c.capability, knownCapability, "capability",
		"take the caller to declare this `NAME`: read-restrictions")
	return cmd
}

func knownCapability(name string) (string, error) {
	if name != wire.ReadRestrictions {
		return "", fmt.Errorf("it must be %s", wire.ReadRestrictions)
	}
	return name, nil
}

// AsksForScan reports whether the action is reading through the reader, in Ranger's word or in the rules'.
func (q *Question) AsksForScan() bool {
	return strings.EqualFold(q.Action, "select") || policy.Action(q.Action) == policy.Scan
}

func (c *check) checkUsage(cmd *cobra.Command) error {
	if err := c.CheckUsage(cmd, "action"); err != nil {
		return err
	}
	switch action := policy.Action(c.Action); {
	case c.capability != "" && c.caller == "" && !policy.SpellsCaller(c.user):
		return errors.New("--capability needs --caller, to say which engine declares it")
	case action == policy.Unwrap && c.Column != "":
		return errors.New("a key opens all of a table's columns; leave --column out, or ask for select")
	case c.Table != "" && (action == policy.Unwrap || c.AsksForScan()):
		return nil
	case c.Table != "":
		return cmdkit.Excludes(cmd, "table", "key-id")
	case c.Column != "" || c.Action == "select":
		return errors.New("--table is missing")
	case c.Action == "*":
		return errors.New("--action takes one action")
	case c.keyID == "" && action != policy.Admin && action != policy.List:
		return errors.Join(action.UnmarshalText([]byte(c.Action)), cmdkit.Requires(cmd, "key-id"))
	default:
		return action.UnmarshalText([]byte(c.Action))
	}
}

func (c *check) decide(ctx context.Context, g *gate.Gate, a *gate.Authorizer) (Answer, error) {
	switch {
	case c.Table == "":
		return c.decideKey(ctx, g, a)
	case c.AsksForScan():
		return c.decideScan(ctx, g, a)
	case policy.Action(c.Action) == policy.Unwrap:
		v, err := a.DecideHeldBy(ctx, policy.Unwrap, c.keyID, c.Table)
		answer := AnswerOf(v)
		if v.Allowed && hasIndex(g, c.keyID, c.Table) {
			answer.Notes = []string{holdersNote}
		}
		return answer, err
	}
	database, table := tablename.Split(c.Table)
	v, err := a.DecideTable(c.Action, database, table, c.Column)
	return AnswerOf(v), err
}

// hasIndex reports whether a table's keys are decided by their holders. The key id may be empty.
func hasIndex(g *gate.Gate, keyID, table string) bool {
	if protecting := g.Routes().Protecting(table); keyID == "" && len(protecting) > 0 {
		keyID = protecting[0].String()
	}
	return g.DependsOnTable(policy.Unwrap, keyID)
}

func (c *check) decideKey(ctx context.Context, g *gate.Gate, a *gate.Authorizer) (Answer, error) {
	action := policy.Action(c.Action)
	v, err := a.Decide(ctx, gate.Access{Action: action, KeyID: c.keyID, Keyless: c.keyID == ""})
	if err != nil || !v.Allowed || c.keyID == "" || !g.DependsOnTable(action, c.keyID) {
		return AnswerOf(v), err
	}
	v, err = a.DecideHeldBy(ctx, action, c.keyID, "")
	if err != nil || v.Allowed && action != policy.Scan {
		return Answer{Decision: Allow, Why: v.Why(), Notes: []string{holdersNote}}, err
	}
	why := "it depends on the table that holds the key; give --table"
	if action == policy.Decrypt {
		why = "it depends on who made the stream, since the user lacks the right on some of the key's tables"
	}
	return Answer{Decision: Unknown, Why: why}, nil
}

func (c *check) decideScan(ctx context.Context, g *gate.Gate, a *gate.Authorizer) (Answer, error) {
	sketch, v, err := a.SketchTable(ctx, c.keyID, c.Table, c.Column)
	if err != nil {
		return Answer{}, err
	}
	const ask = `; ask "keyberg-table policy check", which reads the table's schema`
	answer := AnswerOf(v)
	switch {
	case v.Inapplicable && sketch.Schema != nil:
		answer = Answer{Decision: Unknown, Why: "the reader refuses the table if it has this column: " + v.Why() + ask}
	case sketch.Unsure:
		answer = Answer{Decision: Unknown, Why: v.Why() + "; the reader refuses what it cannot evaluate"}
	case v.Allowed:
		answer.Sight = sightOfSketch(sketch, c.Column)
		if len(answer.Columns) == 0 {
			answer = HiddenColumn(c.Column)
		} else if sketch.NeedsSchema {
			answer.Decision = Unknown
			answer.Why = "the user has masks, a filter or hidden columns, which may not fit the table" + ask
		}
	}
	return answer.WithCaveats(sketch.View, hasIndex(g, c.keyID, c.Table)), nil
}

// HiddenColumn is the answer for a column that the user does not see of a table that she may scan.
func HiddenColumn(column string) Answer {
	why := fmt.Sprintf("the user may select other columns, but not %q", column)
	return Answer{Decision: Deny, Why: why, Sight: Sight{Hidden: []string{column}}}
}
