package state

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"os"
	"sync"

	"github.com/gofrs/flock"

	"github.com/keyberg/keyberg/internal/base/atomicfile"
	"github.com/keyberg/keyberg/internal/gate/holders"
)

// minGrowth keeps a small file from being compacted all the time.
const minGrowth = 1 << 20

// A File is a [holders.Store] for one daemon. It keeps in memory only where the documents are.
type File struct {
	path   string
	lock   *flock.Flock
	logger *slog.Logger

	mu   sync.Mutex
	file *os.File
	// end is where the last acknowledged line ends, and compactAt the size at which to compact.
	end, compactAt int64
	documents      map[id]span
	// unread are the facts that the file had when it was opened, until Changes hands them over.
	unread []holders.Fact
	closed bool
}

// OpenFile makes the file if there is none, and locks it until [File.Close].
func OpenFile(path string, logger *slog.Logger) (*File, error) {
	f, err := openFile(path, logger)
	switch {
	case errors.Is(err, errDamaged):
		return nil, fmt.Errorf("catalog.state %s: %w; restore it from a backup, or move it away to start anew, "+
			"after which dropped tables no longer withhold their keys from copies", path, err)
	case err != nil:
		return nil, fmt.Errorf("catalog.state %s: %w", path, err)
	}
	return f, nil
}

func openFile(path string, logger *slog.Logger) (*File, error) {
	target, err := atomicfile.Resolve(path)
	if err != nil {
		return nil, err
	}
	// The lock has a file of its own, since compacting replaces the other.
	f := &File{path: target, logger: logger, lock: flock.New(target+".lock", flock.SetPermissions(0o600))}
	locked, err := f.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("%w; the daemon must be able to write in that folder", err)
	}
	if !locked {
		return nil, errors.New("another daemon is using it; replicas share their state in PostgreSQL")
	}
	var entries []entry
	if _, err = os.Stat(target); errors.Is(err, fs.ErrNotExist) {
		err = f.write(nil, false)
	}
	if err == nil {
		entries, err = f.load()
	}
	if err != nil {
		_ = f.lock.Close()
		return nil, err
	}
	for _, e := range entries {
		f.unread = append(f.unread, e.Fact)
	}
	return f, nil
}

// load takes up the file that is at the path. If it fails, the one before stays in use.
func (f *File) load() ([]entry, error) {
	file, err := os.OpenFile(f.path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	entries, end, err := readJournal(io.NewSectionReader(file, 0, math.MaxInt64))
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	if f.file != nil {
		_ = f.file.Close()
	}
	f.file = file
	f.end = end
	f.compactAt = minGrowth
	f.documents = map[id]span{}
	for _, e := range entries {
		f.compactAt += 2 * e.length
		if e.Kind == holders.PolicyVersion {
			f.documents[idOf(e.Fact)] = e.span
		}
	}
	return entries, nil
}

// write puts a file with these lines of the open one at the path.
func (f *File) write(entries []entry, replace bool) error {
	next, err := atomicfile.Create(f.path, atomicfile.Options{Perm: 0o600, Replace: replace})
	if err != nil {
		return err
	}
	defer next.Discard()
	buffered := bufio.NewWriter(next)
	_, _ = buffered.WriteString(header) // Flush reports a failure.
	for _, e := range entries {
		line, err := f.readLine(e.span)
		if err != nil {
			return err
		}
		_, _ = buffered.Write(line)
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return next.Commit()
}

func (f *File) readLine(at span) ([]byte, error) {
	line := make([]byte, at.length)
	_, err := f.file.ReadAt(line, at.offset)
	return line, err
}

func (f *File) compact() error {
	entries, _, err := readJournal(io.NewSectionReader(f.file, 0, f.end))
	if err != nil {
		return err
	}
	if err := f.write(entries, true); err != nil {
		return err
	}
	_, err = f.load()
	return err
}

// isAtPath reports whether the next start would find the open file.
func (f *File) isAtPath() bool {
	open, err := f.file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(f.path)
	return err == nil && os.SameFile(open, named)
}

// Changes implements [holders.Store]. No other process writes the file.
func (f *File) Changes(context.Context) ([]holders.Fact, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	facts := f.unread
	f.unread = nil
	return facts, nil
}

// Put implements [holders.Store].
func (f *File) Put(_ context.Context, facts []holders.Fact) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	if f.end > f.compactAt || !f.isAtPath() {
		err := f.compact()
		if err != nil && !f.isAtPath() {
			return fmt.Errorf("%s was removed or replaced, and cannot be written again: %w", f.path, err)
		} else if err != nil {
			f.logger.Warn("cannot compact catalog.state, so it goes on growing", "path", f.path, "error", err)
			f.compactAt = f.end + minGrowth
		}
	}

	var lines []byte
	documents := map[id]span{}
	for _, fact := range facts {
		id, text, err := encode(fact)
		if err != nil {
			return err
		}
		line := formatLine(text)
		if fact.Kind == holders.PolicyVersion {
			documents[id] = span{f.end + int64(len(lines)), int64(len(line))}
		}
		lines = append(lines, line...)
	}
	if err := f.append(lines); err != nil {
		return err
	}
	maps.Copy(f.documents, documents)
	return nil
}

func (f *File) append(lines []byte) error {
	// A crash or a failed write may have left a part behind.
	info, err := f.file.Stat()
	switch {
	case err != nil:
		return err
	case info.Size() < f.end:
		return fmt.Errorf("another program has cut %s short; stop the daemon, and restore it from a backup", f.path)
	case info.Size() > f.end:
		if err := f.file.Truncate(f.end); err != nil {
			return err
		}
	}
	if _, err := f.file.WriteAt(lines, f.end); err != nil {
		return err
	}
	if err := f.file.Sync(); err != nil {
		return err
	}
	f.end += int64(len(lines))
	return nil
}

// Document implements [holders.Store].
func (f *File) Document(_ context.Context, name string) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	at, ok := f.documents[documentID(name)]
	if !ok {
		return nil, noDocument(name)
	}
	line, err := f.readLine(at)
	if err != nil {
		return nil, err
	}
	fact, err := parseLine(line)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s %w: %w", f.path, errDamaged, err)
	case fact.Deleted:
		return nil, noDocument(name)
	}
	return fact.Document, nil
}

// Close lets another daemon have the file.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil
	}
	f.closed = true
	return errors.Join(f.file.Close(), f.lock.Close())
}
