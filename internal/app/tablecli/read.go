package tablecli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/app/tablecli/output"
	"github.com/keyberg/keyberg/internal/base/text"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/table/expr"
	"github.com/keyberg/keyberg/internal/table/restrict"
	"github.com/keyberg/keyberg/internal/table/scan"
)

func readCommand(con cmdkit.Console) *cobra.Command {
	var what scan.Options
	var how output.Options
	var restrictionsFile string
	limit := int64(math.MaxInt64)
	cmd := &cobra.Command{
		Use:   "read TABLE",
		Short: "Print a table's rows",
		Example: `  keyberg-table read --limit 10 orders/metadata/00007-5f0c.metadata.json
  keyberg-table read --format csv --columns id,total --as-of 2026-03-01 orders/metadata/00007-5f0c.metadata.json`,
	}
	flags := cmd.Flags()
	cmdkit.Flag(cmd, &how.Format, output.ParseFormat, "format",
		"write rows in this `FORMAT`: table (the default), jsonl, csv or arrow")
	flags.StringSliceVar(&what.Columns, "columns", nil, "read only these `COLUMNS`, with commas between, in this order")
	flags.StringVar(&what.Snapshot, "snapshot", "", "read the snapshot with this `ID`, or this branch or tag")
	cmdkit.Flag(cmd, &what.AsOf, parseAsOf, "as-of",
		"read the table as it was at this `TIME`, such as 2026-03-01T12:00:00Z")
	cmdkit.Flag(cmd, &limit, parseLimit, "limit", "stop after `N` rows")
	const usage = "apply the row filter and column masks in this `FILE`, a catalog's read-restrictions object"
	flags.Func("restrictions", usage, func(s string) error {
		switch {
		case s == "":
			return errors.New("it must name a file")
		case restrictionsFile != "":
			return errors.New("give it once, with all the restrictions in one file")
		}
		restrictionsFile = s
		return nil
	})
	flags.BoolVar(&how.ExactCSV, "csv-exact", false,
		"write text in CSV exactly as it is stored, with no ' before what a spreadsheet would take for a formula")
	safeCSV := flags.Bool("csv-safe", false,
		"put ' before each CSV cell that looks like a formula, which is the default")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case flags.Changed("snapshot") && flags.Changed("as-of"):
			return errors.New("give --snapshot or --as-of, not both")
		case flags.Changed("snapshot") && what.Snapshot == "":
			return errors.New("--snapshot is empty")
		case flags.Changed("columns") && len(what.Columns) == 0:
			return errors.New("--columns is empty")
		case how.ExactCSV && *safeCSV:
			return errors.New("give --csv-exact or --csv-safe, not both")
		case (how.ExactCSV || *safeCSV) && how.Format != output.CSV:
			return errors.New("a flag for CSV needs --format csv")
		case how.Format == output.Arrow && cmdkit.IsTerminal(con.Stdout):
			return errors.New("--format arrow is binary, so send it to a file or a pipe")
		}
		return nil
	}
	restricted := access{appliesRestrictions: true}
	return onTable(cmd, restricted, func(ctx context.Context, t opened, openErr error) (err error) {
		defer func() { err = forPeople(err) }()
		if openErr != nil {
			return openErr
		}
		if err := t.CheckRecorded(t.Found.Hash, t.Found.KeyID); err != nil {
			return err
		}
		fromFile, err := readRestrictions(restrictionsFile)
		if err != nil {
			return fmt.Errorf("--restrictions: %w", err)
		}
		schema, batches, err := readRows(ctx, con.Stderr, t.Table, what, t.Restrictions, fromFile)
		if err != nil {
			return err
		}
		err = output.Write(con.Stdout, schema, output.Limit(batches, limit), how)
		// Only standard output's own, since a connection to storage can break too.
		broken, ok := errors.AsType[*fs.PathError](err)
		if ok && broken.Op == "write" && errors.Is(broken, syscall.EPIPE) {
			return nil
		}
		return err
	})
}

func readRestrictions(file string) (restrict.Restrictions, error) {
	if file == "" {
		return restrict.Restrictions{}, nil
	}
	content, err := text.ReadFile(file, expr.MaxText)
	if err != nil {
		return restrict.Restrictions{}, err
	}
	// These are what a failed download, or jq, leaves behind.
	content = bytes.TrimSpace(content)
	if len(content) == 0 || string(content) == "null" {
		return restrict.Restrictions{}, fmt.Errorf("%s is empty or null; to restrict nothing, write {}", file)
	}
	return restrict.Parse(content)
}

// readRows checks all the restrictions before it returns.
func readRows(
	ctx context.Context, stderr io.Writer, t *table.Table, what scan.Options, sets ...restrict.Restrictions,
) (*arrow.Schema, iter.Seq2[arrow.RecordBatch, error], error) {
	var view *restrict.View
	if slices.ContainsFunc(sets, func(r restrict.Restrictions) bool { return !r.IsZero() }) {
		_, schema, err := scan.Choose(t, what)
		if err != nil {
			return nil, nil, err
		}
		query := restrict.Query{Schema: schema, History: t.Schemas(), Columns: what.Columns}
		if view, err = restrict.NewView(query, sets...); err != nil {
			return nil, nil, err
		}
		what.Columns = view.Stored()
		what.Keep = view.MayMatch
	}
	plan, err := scan.NewPlan(ctx, t, what)
	if err != nil {
		return nil, nil, err
	}
	warnOfPlaintext(stderr, t.KeyID, plan)
	if view == nil {
		return plan.Arrow, plan.Read(ctx, plan.Tasks), nil
	}
	return view.Arrow(plan.Arrow), view.Apply(plan.Read(ctx, plan.Tasks)), nil
}

func parseLimit(s string) (int64, error) {
	limit, err := strconv.ParseInt(s, 10, 64)
	if err != nil || limit < 0 {
		return 0, errors.New("it must be a whole number, 0 or more")
	}
	return limit, nil
}

func parseAsOf(s string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		// The zero time would mean now.
		if when, err := time.Parse(layout, s); err == nil && !when.IsZero() {
			return when, nil
		}
	}
	return time.Time{}, errors.New("it must be a time with its zone, such as 2026-03-01T12:00:00Z, or a date, " +
		"for midnight UTC")
}

func warnOfPlaintext(w io.Writer, keyID string, plan *scan.Plan) {
	if len(plan.Plaintext) == 0 {
		return
	}
	first := plan.Plaintext[0]
	which := fmt.Sprintf("%s %q is in plaintext, and nothing authenticates it", first.Kind, first.Path)
	if more := len(plan.Plaintext) - 1; more > 0 {
		which = fmt.Sprintf("%s %q and %d more are in plaintext, and nothing authenticates them", first.Kind,
			first.Path, more)
	}
	_, _ = fmt.Fprintf(w,
		"keyberg-table: warning: the table names master key %q, but %s; see: keyberg-table verify\n", keyID, which)
}
