// Package policycmd holds the "policy" commands, which ask a config's gate what it would decide.
//
// Start with [Check]. Both programs have it, and so this package links neither a KMS nor Arrow.
// Nothing here decides: it puts a request's own questions to the gate, and prints the answers.
package policycmd

import (
	"errors"
	"log/slog"
	"strings"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/base/limits"
	"github.com/keyberg/keyberg/internal/base/tablename"
)

const (
	exitDenied     cmdkit.ExitStatus = 1
	exitCannotTell cmdkit.ExitStatus = 2
)

// holdersNote says what no answer about a table's name can know.
const holdersNote = `another table that holds the same key, such as a copy, can still withhold it; ` +
	`"keyberg status" names those`

// Logger returns the log for a gate that a command builds.
func Logger(con cmdkit.Console) *slog.Logger {
	return slog.New(slog.NewTextHandler(con.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func checkTable(name string) error {
	switch {
	case !tablename.IsWhole(name):
		return errors.New("--table needs its database, as in sales.orders")
	case strings.Contains(name, "*") || !limits.Printable(name):
		return errors.New("--table takes the name of one table, without wildcards or control characters")
	}
	return nil
}
