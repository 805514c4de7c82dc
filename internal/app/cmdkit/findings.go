package cmdkit

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/keyberg/keyberg/internal/app/finding"
)

// Examine prints each finding of an exam as it is made, and fails if one is a fault. As JSON, each is one line.
func Examine(ctx context.Context, con Console, asJSON bool, exam func(report func(finding.Finding))) (err error) {
	counts := map[finding.Verdict]int{}
	exam(func(f finding.Finding) {
		counts[f.Verdict]++
		err = cmp.Or(err, printFinding(con, f, asJSON))
	})
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return err
	}
	tally := fmt.Sprintf("faults: %d, warnings: %d, skipped: %d", counts[finding.Fault], counts[finding.Warning],
		counts[finding.Skipped])
	if counts[finding.Fault] > 0 {
		return fmt.Errorf("%s; begin with the first fault, which may cause the others", tally)
	}
	con.Sayf("%s", tally)
	return nil
}

func printFinding(con Console, f finding.Finding, asJSON bool) error {
	f.Detail = con.HideKeys(f.Detail)
	f.Fix = con.HideKeys(f.Fix)
	if asJSON {
		return con.PrintJSON(f)
	}
	const indent = "\n                    "
	lines := fmt.Sprintf("%-6s %-12s %s", f.Verdict, f.Step, strings.ReplaceAll(f.Detail, "\n", indent))
	if len(f.Tables) > 0 {
		lines += indent + "in: " + f.SomeTables()
	}
	if f.Fix != "" {
		lines += indent + "fix: " + f.Fix
	}
	_, err := fmt.Fprintln(con.Stdout, lines)
	return err
}
