package state

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sys/unix"
)

// CheckFolder reports whether a daemon could keep its state at path. It opens nothing.
func CheckFolder(path string) error {
	if err := unix.Access(filepath.Dir(path), unix.W_OK); err != nil {
		return fmt.Errorf("catalog.state %s: %w; the daemon must be able to write in that folder, "+
			"or be given another in catalog.state.file", path, err)
	}
	return nil
}

// CheckFile reads a state that a daemon may be using, and changes nothing. One that is missing passes.
func CheckFile(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	_, _, err = readJournal(io.NewSectionReader(file, 0, math.MaxInt64))
	return err
}

// Ping logs in, and changes nothing.
func (p *Postgres) Ping(ctx context.Context) error {
	config := p.config.Copy()
	if password := p.password.Get(); password != nil {
		config.Password = string(password.Reveal())
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}
