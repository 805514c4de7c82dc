package enginetest

import (
	"testing"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/process"
)

// A Daemon is the program $KEYBERG_BIN. It ends with the test that made it.
type Daemon struct {
	// Address is its Unix socket.
	Address string

	t       testing.TB
	env     []string
	folder  *daemontest.Daemon
	running *process.Process
}

// StartDaemon runs a daemon with the variables env, on a config as
// [daemontest.New] takes it. If that has listeners, one is unix://$DIR/k.sock.
func StartDaemon(t testing.TB, yaml string, env ...string) *Daemon {
	t.Helper()
	folder := daemontest.New(t, yaml)
	d := &Daemon{Address: folder.Addresses[0], t: t, env: env, folder: folder}
	d.Start()
	return d
}

// Start starts the daemon after [Daemon.Kill], and returns once it answers.
func (d *Daemon) Start() {
	d.t.Helper()
	d.running = process.Start(d.t, d.env,
		Env(d.t, "KEYBERG_BIN"), "serve", "--config", d.folder.Path(daemontest.ConfigFile))
	d.running.Await(func() error {
		c, err := client.New(client.Config{Address: d.Address, Wait: -1})
		if err != nil {
			return err
		}
		defer c.Close()
		return c.Ping(d.t.Context())
	})
}

// Kill ends the daemon as kill -9 does.
func (d *Daemon) Kill() { d.running.Stop() }

// Path returns the path of a file in the daemon's folder.
func (d *Daemon) Path(name string) string { return d.folder.Path(name) }

// Client returns a new client, which is closed with the test.
func (d *Daemon) Client() *client.Client { return d.folder.Client() }

// Audit returns the audit lines of all runs. They lag behind the answers.
func (d *Daemon) Audit() []audit.Line { return d.folder.Audit() }
