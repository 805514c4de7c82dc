package tablecli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/app/inventory"
	"github.com/keyberg/keyberg/internal/base/text"
	"github.com/keyberg/keyberg/internal/lake/catalog"
)

func inventoryCommand(con cmdkit.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inventory",
		Short: "List a catalog's tables with their keys, and tell whether a key version may be destroyed",
		Long: "List a catalog's tables with their keys, and tell whether a key version may be destroyed.\n\n" +
			"Exit status: 0 complete, and no table needs what --key-id and --min-version ask about;\n" +
			"1 a table needs an older version or a previous provider; 2 wrong usage; 3 cannot tell.",
		Example: "  keyberg-table inventory --catalog https://catalog.example/api --key-id sales --min-version 2",
	}
	var opts catalog.Options
	var asked inventory.Question
	addCatalogFlags(cmd, &opts)
	asJSON := cmd.Flags().Bool("json", false, "print the inventory as JSON")
	cmdkit.Flag(cmd, &asked.MinVersion, parseVersion, "min-version",
		"the `NUMBER` of the oldest version of --key-id that is to stay; 1 asks about previous providers alone")

	var question *inventory.Question
	cmd.Args = cobra.MatchAll(cmdkit.NoArgs, func(*cobra.Command, []string) error {
		if (asked.KeyID == "") != (asked.MinVersion == 0) {
			return errors.New("--key-id and --min-version go together")
		}
		if asked.KeyID != "" {
			question = &asked
		}
		if opts.Catalog == "" {
			return errors.New("--catalog is missing")
		}
		return opts.Check()
	})

	list := &jsonList{out: con.Stdout}
	var summary inventory.Summary
	conn := cmdkit.Connect(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		show := list.add
		if !*asJSON {
			grid := &inventory.Grid{Out: con.Stdout, WithVerdicts: question != nil}
			show = grid.Add
		}
		summary = inventory.Take(ctx, c, opts, question, show)
		return nil
	})
	conn.KeyIDFlag(cmd, &asked.KeyID, "key-id",
		"ask whether the older versions and previous providers of the master key `ID` may be destroyed")
	// The answer about the last of several would pass for one about them all.
	takeOnce(cmd, "key-id", "min-version", "catalog", "catalog-name", "warehouse")

	// Status 1 means that a table needs the version, so no other failure may end with it.
	take := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := take(cmd, args); err != nil {
			summary = inventory.Failed(question, err)
		}
		var err error
		if *asJSON {
			err = list.end(summary)
		}
		if err != nil {
			con.Complain(fmt.Errorf("write the inventory: %w", err))
		}
		for _, line := range summary.Lines() {
			con.Sayf("%s", con.HideKeys(line))
		}
		switch {
		case summary.Result == inventory.Needed:
			return exitFaults
		case summary.Result != inventory.Complete || err != nil:
			return exitUnchecked
		}
		return nil
	}
	return cmd
}

// takeOnce refuses a repetition of the named flags. It does so after parsing, where an error
// does not quote a value, which may hold a password.
func takeOnce(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		flag := cmd.Flags().Lookup(name)
		value := &countedValue{Value: flag.Value}
		flag.Value = value
		cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
			if value.times > 1 {
				return fmt.Errorf("--%s is given more than once; run %s for each", name, cmd.Name())
			}
			return nil
		})
	}
}

type countedValue struct {
	pflag.Value
	times int
}

func (v *countedValue) Set(text string) error {
	v.times++
	return v.Value.Set(text)
}

func parseVersion(value string) (int, error) {
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 {
		return 0, errors.New("give a version's number, from 1")
	}
	return n, nil
}

// A jsonList writes one JSON object bit by bit, with a line for each table.
type jsonList struct {
	out   io.Writer
	begun bool
}

const jsonListStart = `{"tables": [`

func (l *jsonList) add(t inventory.Table) error {
	before := ",\n"
	if !l.begun {
		before = jsonListStart + "\n"
	}
	l.begun = true
	return l.write(before, t, "")
}

func (l *jsonList) end(summary inventory.Summary) error {
	before := "\n], \"summary\": "
	if !l.begun {
		before = jsonListStart + before
	}
	return l.write(before, summary, "}\n")
}

func (l *jsonList) write(before string, value any, after string) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = io.WriteString(l.out, before+text.EscapeJSON(encoded)+after)
	return err
}
