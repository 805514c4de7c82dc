package main

import (
	"fmt"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/vaulttest"
)

const keyID = "bench"

// daemonConfig is the daemon as it is meant to run: with a policy and an audit log.
const daemonConfig = `
listen: [{address: "unix:keyberg.sock"}]
providers: {vault: {type: vault, address: %q, token: %q}}
cache: {ttl: 1h}
audit: {path: audit.jsonl}
policy: {rules: [{users: ["uid:%d"], keys: ["*"], actions: ["*"]}]}
`

// A rig is the contenders, running.
type rig struct {
	*lab
	program string
	vault   *vaulttest.Server
	keyberg *client.Client
	peer    *grpc.ClientConn
}

func newRig(l *lab, program string) *rig {
	r := &rig{lab: l, program: program, vault: vaulttest.StartUncounted(l)}
	r.vault.CreateKey(keyID)
	r.keyberg, _ = r.startDaemon()

	self, err := os.Executable()
	l.must(err)
	socket := filepath.Join(l.TempDir(), "peer.sock")
	l.start(self, "-peer", socket)
	r.peer, err = grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	l.must(err)
	return r
}

func (r *rig) startDaemon() (c *client.Client, pid int) {
	dir := r.TempDir()
	config := filepath.Join(dir, "keyberg.yaml")
	r.must(os.WriteFile(config, fmt.Appendf(nil, daemonConfig, r.vault.Address, r.vault.LeastPrivilegeToken(), os.Getuid()), 0o600))
	pid = r.start(r.program, "serve", "--config", config)
	c, err := client.New(client.Config{Address: filepath.Join(dir, "keyberg.sock")})
	r.must(err)
	r.must(c.Ping(r.ctx))
	return c, pid
}
