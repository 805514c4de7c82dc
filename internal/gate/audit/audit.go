// Package audit writes the audit log: one JSON line for each decision.
//
// [Log.Record] only queues a line, and a goroutine writes the queue in batches,
// so a request never waits for the disk. While lines cannot be written they are
// kept, and Record fails: the daemon does nothing that it cannot account for.
// Under [Continue] it goes on instead, and counts the lines that find no room.
package audit

import (
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/keyberg/keyberg/internal/fault"
)

const (
	batchDelay = 10 * time.Millisecond
	retryDelay = time.Second
	// stallAfter is how long a write may block before it counts as failing.
	stallAfter = 10 * time.Second
	maxQueue   = 16 << 20
)

var errStalled = errors.New("a write has blocked for " + stallAfter.String() + "; check the disk, or whatever reads the daemon's output")

// OnFailure says what becomes of requests while lines cannot be written.
type OnFailure string

// The choices. The zero value is Refuse.
const (
	Refuse   OnFailure = "refuse"
	Continue OnFailure = "continue"
)

// A Log is safe for concurrent use.
type Log struct {
	out    io.Writer
	goOn   bool
	logger *slog.Logger
	wake   chan struct{}
	stop   chan struct{}
	done   chan struct{}
	// batch is what the writer has taken from the queue and not yet written.
	batch []byte

	// Nothing is logged under mu: the daemon's own log may block along with this one.
	mu     sync.Mutex
	queue  []byte
	taken  int   // the length of batch
	err    error // why the last write failed
	lost   int64
	told   int64 // how much of lost the daemon's log has summed up
	closed bool
}

// New starts a log on out. The caller must close it.
func New(out io.Writer, onFailure OnFailure, logger *slog.Logger) *Log {
	l := &Log{out: out, goOn: onFailure == Continue, logger: logger, wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{})}
	go l.run()
	return l
}

// Record queues a line, or fails with GATE_UNAVAILABLE.
func (l *Log) Record(line *Line) error {
	line.Time = time.Now().UTC()
	encoded := line.appendTo(make([]byte, 0, 512))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refusing() {
		return fault.GateUnavailable.Errorf("the audit log cannot be written, so the daemon refuses requests; see the daemon's own log")
	}
	if l.full() {
		if l.lost++; l.lost == l.told+1 {
			go l.logger.Error("the audit log's queue is full; dropping lines until it can be written")
		}
		return nil
	}
	if len(l.queue) == 0 {
		l.signal()
	}
	l.queue = append(l.queue, encoded...)
	return nil
}

func (l *Log) full() bool     { return l.taken+len(l.queue) > maxQueue }
func (l *Log) failing() bool  { return l.closed || l.err != nil || l.full() }
func (l *Log) refusing() bool { return l.closed || !l.goOn && l.failing() }

// Failing reports whether lines cannot be written now.
func (l *Log) Failing() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failing()
}

// Refusing reports whether Record would fail now.
func (l *Log) Refusing() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refusing()
}

// Lost counts the lines that Record took and dropped.
func (l *Log) Lost() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lost
}

// Close writes what is queued, and reports whether any of that is lost.
func (l *Log) Close() error {
	// First, or a line could be queued behind the last write.
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()

	close(l.stop)
	select {
	case <-l.done:
		return l.err
	case <-time.After(5 * time.Second):
		return errors.New("the audit log's last lines were not written in time")
	}
}

func (l *Log) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Log) run() {
	defer close(l.done)
	defer l.flush()
	for delay := batchDelay; ; {
		select {
		case <-l.wake:
		case <-l.stop:
			return
		}
		select {
		case <-time.After(delay):
		case <-l.stop:
			return
		}
		if delay = batchDelay; !l.flush() {
			delay = retryDelay
			l.signal()
		}
	}
}

// flush writes the queue, and keeps whatever it could not write.
func (l *Log) flush() bool {
	l.mu.Lock()
	if len(l.batch) == 0 {
		l.batch, l.queue = l.queue, l.batch
	} else {
		l.batch, l.queue = append(l.batch, l.queue...), l.queue[:0]
	}
	l.taken = len(l.batch)
	l.mu.Unlock()
	if len(l.batch) == 0 {
		return true
	}

	reported := make(chan struct{})
	stall := time.AfterFunc(stallAfter, func() {
		defer close(reported)
		l.report(errStalled)
	})
	n, err := l.out.Write(l.batch)
	if !stall.Stop() {
		<-reported // or it could overwrite this write's outcome
	}
	l.batch = append(l.batch[:0], l.batch[n:]...)
	l.mu.Lock()
	l.taken = len(l.batch)
	l.mu.Unlock()
	l.report(err)
	return err == nil
}

// report notes how a write went, and logs a change.
func (l *Log) report(err error) {
	l.mu.Lock()
	was, lost := l.err, l.lost-l.told
	if l.err = err; err == nil {
		l.told = l.lost
	}
	l.mu.Unlock()

	switch {
	case err == nil && lost > 0:
		l.logger.Warn("the audit log works again, but has a gap", "lines_lost", lost)
	case err == nil && was != nil:
		l.logger.Info("the audit log works again")
	case err != nil && was == nil && l.goOn:
		l.logger.Error("the audit log cannot be written; requests go on, and their lines are kept while there is room", "error", err)
	case err != nil && was == nil:
		l.logger.Error("the audit log cannot be written; refusing requests until it can", "error", err)
	}
}
