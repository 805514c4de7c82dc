// Package credfile reads certificates, keys and tokens from files that are
// replaced while the program runs.
//
// Opening fails unless the files are good. From then on each use looks whether
// they have changed, and a change that does not parse leaves the last good
// value in use: it is most often a replacement that is half done.
package credfile

import (
	"bytes"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyberg/keyberg/internal/text"
)

const (
	maxFileSize = 4 << 20
	// rereadAfter catches a change that left a file's size and time as they were.
	rereadAfter = time.Second
)

// A Source is a value that follows its files. It is safe for concurrent use.
type Source[T any] struct {
	paths  []string
	parse  func(contents [][]byte) (*T, error)
	logger *slog.Logger

	reading sync.Mutex
	state   atomic.Pointer[state[T]]
}

// A state is what one reading found.
type state[T any] struct {
	at    time.Time
	files []fs.FileInfo // nil for one that was missing
	err   error
	// value is the last good one, and contents are what it was made from.
	value    *T
	contents [][]byte
}

// Open returns the source of what parse makes of the files. The logger, which
// may be nil, hears of later changes.
func Open[T any](logger *slog.Logger, parse func(contents [][]byte) (*T, error), paths ...string) (*Source[T], error) {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	s := &Source[T]{paths: paths, parse: parse, logger: logger.With("file", paths[0])}
	first := s.read(new(state[T]))
	if first.err != nil {
		return nil, first.err
	}
	s.state.Store(first)
	return s, nil
}

// Get returns the last good value: the same pointer until the contents change.
// A nil source, which stands for a file that is not configured, returns nil.
func (s *Source[T]) Get() *T {
	if s == nil {
		return nil
	}
	if last := s.state.Load(); s.isCurrent(last) {
		return last.value
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	last := s.state.Load()
	if s.isCurrent(last) {
		return last.value
	}
	next := s.read(last)
	switch {
	case next.value != last.value:
		s.logger.Info("reloaded a changed file")
	case next.err != nil && (last.err == nil || last.err.Error() != next.err.Error()):
		s.logger.Error("a changed file is not reloaded; the last good one stays in use", "error", next.err)
	}
	s.state.Store(next)
	return next.value
}

func (s *Source[T]) isCurrent(last *state[T]) bool {
	// A pipe, as from a shell's <(…), can be read only once.
	if slices.ContainsFunc(last.files, isPipe) {
		return true
	}
	return time.Since(last.at) < rereadAfter && slices.EqualFunc(last.files, s.stat(), unchanged)
}

func isPipe(file fs.FileInfo) bool {
	return file != nil && file.Mode().Type() == fs.ModeNamedPipe
}

func unchanged(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

func (s *Source[T]) stat() []fs.FileInfo {
	files := make([]fs.FileInfo, len(s.paths))
	for i, path := range s.paths {
		files[i], _ = os.Stat(path) // reading it will say what is wrong
	}
	return files
}

func (s *Source[T]) read(last *state[T]) *state[T] {
	next := &state[T]{at: time.Now(), files: s.stat(), value: last.value, contents: last.contents}
	contents := make([][]byte, len(s.paths))
	for i, path := range s.paths {
		if contents[i], next.err = text.ReadFile(path, maxFileSize); next.err != nil {
			return next
		}
	}
	if slices.EqualFunc(contents, last.contents, bytes.Equal) {
		return next
	}
	if value, err := s.parse(contents); err != nil {
		next.err = fmt.Errorf("%s: %w", strings.Join(s.paths, " and "), err)
	} else {
		next.value, next.contents = value, contents
	}
	return next
}
