// Package finding is what the "doctor" of either program reports.
package finding

import (
	"fmt"
	"strings"

	"github.com/keyberg/keyberg/internal/base/text"
)

// A Verdict says how one check ended.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Skipped Verdict = "skip"
	Warning Verdict = "warn"
	Fault   Verdict = "FAULT"
)

// A Finding is the result of one check.
type Finding struct {
	Verdict Verdict `json:"verdict"`
	// Step is one word for what was checked, such as "config".
	Step   string `json:"step"`
	Detail string `json:"detail"`
	// Tables are those for which the finding holds, if it is about tables.
	Tables []string `json:"tables,omitempty"`
	// Fix is empty if the verdict is OK.
	Fix string `json:"fix,omitempty"`
}

// SomeTables names the first few tables, and counts the rest.
func (f Finding) SomeTables() string {
	const shown = 10
	var names []string
	for _, name := range f.Tables[:min(shown, len(f.Tables))] {
		names = append(names, text.Printable(name))
	}
	if len(f.Tables) > shown {
		names = append(names, fmt.Sprintf("and %d more, which --json lists", len(f.Tables)-shown))
	}
	return strings.Join(names, ", ")
}
