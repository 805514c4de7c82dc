package main

import (
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
)

// A contender does one kind of work.
type contender struct {
	name string
	// peer marks what keyberg is measured against.
	peer bool
	// turn does the work once, and returns its rate.
	turn func() (float64, error)

	rates []float64 // sorted
}

func (c *contender) median() float64 { return c.rates[len(c.rates)/2] }

// compare lets the contenders take turns, after one to warm up, and prints a table.
func compare(l *lab, rounds int, title, unit string, contenders []contender) {
	for round := range rounds + 1 {
		for i := range contenders {
			c := &contenders[i]
			rate, err := c.turn()
			if err != nil {
				l.Fatalf("%s: %s: %v", title, c.name, err)
			}
			if round > 0 {
				c.rates = append(c.rates, rate)
				slices.Sort(c.rates)
			}
		}
	}

	fmt.Printf("\n%s\n", title)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, c := range contenders {
		row := fmt.Sprintf("  %s\t%.0f %s\t(%.0f to %.0f)", c.name, c.median(), unit, slices.Min(c.rates), slices.Max(c.rates))
		for _, other := range contenders {
			if other.peer && !c.peer {
				row += fmt.Sprintf("\t%.2f × %s", c.median()/other.median(), other.name)
			}
		}
		_, _ = fmt.Fprintln(table, row)
	}
	l.must(table.Flush())
}
