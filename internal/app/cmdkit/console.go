package cmdkit

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"

	"golang.org/x/term"

	"github.com/keyberg/keyberg/internal/base/text"
)

// A Console is the process's three standard streams.
type Console struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Program is the name that begins each error.
	Program string

	// strayKeys are what no message may repeat. [Run] sets them.
	strayKeys []*regexp.Regexp
}

// Sayf writes a line for the user, as opposed to data.
func (c Console) Sayf(format string, args ...any) {
	fmt.Fprintf(c.Stderr, format+"\n", args...)
}

// Complain reports an error.
func (c Console) Complain(err error) {
	c.Sayf("%s: %s", c.Program, c.HideKeys(err.Error()))
}

// HideKeys removes from message any key that was given on the command line by mistake.
func (c Console) HideKeys(message string) string {
	for _, key := range c.strayKeys {
		message = key.ReplaceAllLiteralString(message, "[hidden: it looks like a key]")
	}
	return message
}

// PrintJSON writes value to standard output, on one line.
func (c Console) PrintJSON(value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.Stdout, text.EscapeJSON(encoded))
	return err
}

// Prompt keeps a command that waits for typing from seeming to hang.
func (c Console) Prompt(what string) {
	if IsTerminal(c.Stdin) {
		c.Sayf("Reading %s from the terminal; end with Enter and Ctrl-D.", what)
	}
}

// IsTerminal reports whether a standard stream is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
