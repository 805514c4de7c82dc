package ranger

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/keyberg/keyberg/internal/text"
)

const (
	filePoll = 500 * time.Millisecond
	// rereadAfter catches a change that left a file's size and time as they were.
	rereadAfter = 5 * time.Second
)

// files follows a file of policies, and perhaps one of roles.
type files struct {
	options Options
	state
	readAt time.Time
	infos  [2]fs.FileInfo
	sums   [2][sha256.Size]byte // of what policies was made from
}

func (f *files) look(context.Context) state {
	now := time.Now()
	paths := [2]string{f.options.File, f.options.RolesFile}
	due := now.Sub(f.readAt) > rereadAfter
	for i, path := range paths {
		last := f.infos[i]
		info, _ := os.Stat(path) // reading it will say what is wrong
		f.infos[i] = info
		switch {
		case info == nil || last == nil:
			due = due || info != last
		case info.Mode().Type() == fs.ModeNamedPipe: // as from a shell's <(…), and read only once
			f.confirmed = now
			return f.state
		default:
			// A write in the same tick of the file system's clock as the last reading may leave no trace.
			recent := f.readAt.Sub(info.ModTime()).Abs() < filePoll
			due = due || recent || !os.SameFile(info, last) || info.Size() != last.Size() || !info.ModTime().Equal(last.ModTime())
		}
	}
	if due {
		f.readAt, f.err = now, f.read(paths)
	}
	if f.err == nil {
		f.confirmed = now
	}
	return f.state
}

func (f *files) read(paths [2]string) (err error) {
	var data [2][]byte
	var sums [2][sha256.Size]byte
	for i, path := range paths {
		if path != "" {
			if data[i], err = text.ReadFile(path, maxSize); err != nil {
				return fmt.Errorf("read the Ranger policies: %w", err)
			}
			sums[i] = sha256.Sum256(data[i])
		}
	}
	if sums == f.sums {
		return nil
	}
	doc, err := readDocument(data[0], f.options.Kind, f.options.Service)
	if err != nil {
		return fmt.Errorf("%s: %w", paths[0], err)
	}
	var r *roles
	if paths[1] != "" {
		// Roles belong to the whole of Ranger, so any service's download will do.
		if r, err = parseRoles(data[1], ""); err != nil {
			return fmt.Errorf("%s: %w", paths[1], err)
		}
	}
	f.policies, f.sums = newPolicies(doc, f.options.Kind, r), sums
	return nil
}
