package cli

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/client"
)

// This file lends keyberg's conventions to the project's other program.

// Streams are a process's standard streams.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// RunProgram is [Run] for another root command, with these commands below it.
func RunProgram(ctx context.Context, args []string, std Streams, root *cobra.Command, commands ...*cobra.Command) int {
	con := console{stdin: std.Stdin, stdout: std.Stdout, stderr: std.Stderr, program: root.Name(), strayKeys: strayKeys(args[1:])}
	return run(ctx, con, asRoot(con, root, commands...), args[1:])
}

// Connect gives cmd the flags for reaching a daemon, and has it run work with a client.
func Connect(cmd *cobra.Command, work func(ctx context.Context, c *client.Client, args []string) error) {
	connect(cmd, work)
}

// WithProgress runs work, and if standard error is a terminal draws how many of
// total bytes are done. A total of 0 is unknown.
func (s Streams) WithProgress(total int64, done *atomic.Int64, work func() error) error {
	if !isTerminal(s.Stderr) {
		return work()
	}
	return showProgress(s.Stderr, total, done, work)
}

// StdoutIsTerminal reports whether a person reads the output.
func (s Streams) StdoutIsTerminal() bool { return isTerminal(s.Stdout) }
