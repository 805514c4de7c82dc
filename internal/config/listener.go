package config

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/keyberg/keyberg/internal/wire"
)

// A Listener is an address to serve on.
type Listener struct {
	Address wire.Address `yaml:"address"`
	// Mode is a socket file's permissions. Zero means 0600.
	Mode FileMode `yaml:"mode"`
	// Insecure admits anonymous callers on a loopback address.
	Insecure bool `yaml:"insecure"`
}

// Permissions returns the mode of the listener's socket file.
func (l *Listener) Permissions() fs.FileMode {
	if l.Mode == 0 {
		return 0o600
	}
	return fs.FileMode(l.Mode)
}

// Check refuses a listener that would expose more than it says.
func (l *Listener) Check() error {
	switch {
	case l.Address.Name == "":
		return errors.New("address is missing")
	case l.Address.IsUnix() && l.Insecure:
		return errors.New("insecure is for loopback TCP; a Unix socket knows its callers")
	case l.Address.IsUnix():
		return l.Address.CheckLength()
	case l.Mode != 0:
		return errors.New("mode is for Unix sockets")
	case !l.Address.IsLoopback():
		return fmt.Errorf("%s would carry keys over the network in the clear; use a Unix socket or a loopback address", l.Address)
	case !l.Insecure:
		return fmt.Errorf("any user of this host could call %s; use a Unix socket, or mark it insecure: true in a config file", l.Address)
	}
	return nil
}
