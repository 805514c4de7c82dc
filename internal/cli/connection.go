package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/client"
)

// A connection is what a command's flags say about reaching the daemon.
type connection struct {
	address string
	user    string
	wait    time.Duration
}

// A call is the work of a command that needs the daemon.
type call func(ctx context.Context, c *client.Client, args []string) error

// connect makes cmd a client of the daemon, with the flags that go with that.
func connect(cmd *cobra.Command, run call) *connection {
	conn := &connection{wait: 3 * time.Second}
	cmd.Flags().Func("addr", "the daemon's `ADDR` (default: $KEYBERG_ADDR, else the default socket)", into(&conn.address, parseAddr))
	cmd.Flags().Func("user", "the `NAME` of the end user to act for", into(&conn.user, nonEmpty))
	cmd.Flags().Func("wait", "the `DURATION` to wait for a daemon that is starting; 0 tries once (default 3s)", into(&conn.wait, parseWait))
	cmd.RunE = work(func(ctx context.Context, args []string) error {
		c, err := conn.open()
		if err != nil {
			return err
		}
		defer c.Close()
		return hintIfUnreachable(run(ctx, c, args))
	})
	return conn
}

func (c *connection) open() (*client.Client, error) {
	return client.New(client.Config{
		Address: c.address,
		User:    c.user,
		Source:  os.Getenv("KEYBERG_SOURCE"),
		Wait:    cmp.Or(c.wait, -1), // to the client, zero means its own default
	})
}

func hintIfUnreachable(err error) error {
	next := "check --addr, or start one with: keyberg serve"
	if errors.Is(err, fs.ErrPermission) {
		next = "run this as the daemon's user, or widen its listener's mode"
	}
	return hint(err, client.ErrUnreachable, next)
}

// keyIDFlag adds a flag that names a master key, which the daemon completes.
func (c *connection) keyIDFlag(cmd *cobra.Command, keyID *string, name, usage string) {
	cmd.Flags().Func(name, usage, into(keyID, nonEmpty))
	complete(cmd, name, c.completeKeyID)
}

func parseAddr(value string) (string, error) {
	_, err := parseAddress(value)
	return value, err
}

func parseWait(value string) (time.Duration, error) {
	wait, err := time.ParseDuration(value)
	if err != nil || wait < 0 {
		return 0, errors.New("write a number and a unit, such as 30s")
	}
	return wait, nil
}
