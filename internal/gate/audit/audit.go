// Package audit writes the audit log: one JSON line for each decision.
//
// [Log.Record] only queues a line, and a goroutine writes the queue in batches,
// so a request never waits for the disk. While lines cannot be written they are
// kept, and Record fails: the daemon does nothing that it cannot account for.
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
	maxQueue   = 16 << 20
)

// A Log is safe for concurrent use.
type Log struct {
	out    io.Writer
	logger *slog.Logger
	wake   chan struct{}
	stop   chan struct{}
	done   chan struct{}
	// batch is what the writer has taken from the queue and not yet written.
	batch []byte

	mu     sync.Mutex
	queue  []byte
	err    error // why the last write failed
	closed bool
}

// New starts a log on out. The caller must close it.
func New(out io.Writer, logger *slog.Logger) *Log {
	l := &Log{out: out, logger: logger, wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{})}
	go l.run()
	return l
}

// Record queues a line, or fails with GATE_UNAVAILABLE.
func (l *Log) Record(line *Line) error {
	line.Time = time.Now().UTC()
	encoded := line.appendTo(make([]byte, 0, 512))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failing() {
		return fault.GateUnavailable.Errorf("the audit log cannot be written, so the daemon refuses requests; see the daemon's own log")
	}
	if len(l.queue) == 0 {
		l.signal()
	}
	l.queue = append(l.queue, encoded...)
	return nil
}

func (l *Log) failing() bool { return l.closed || l.err != nil || len(l.queue) > maxQueue }

// Failing reports whether lines cannot be written now.
func (l *Log) Failing() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failing()
}

// Refusing reports whether Record would fail now.
func (l *Log) Refusing() bool { return l.Failing() }

// Lost counts the lines that Record took and dropped.
func (l *Log) Lost() int64 { return 0 }

// Close writes what is queued, and reports whether any line is lost.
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
	l.mu.Unlock()
	if len(l.batch) == 0 {
		return true
	}

	n, err := l.out.Write(l.batch)
	l.batch = append(l.batch[:0], l.batch[n:]...)

	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err != nil && l.err == nil:
		l.logger.Error("the audit log cannot be written; refusing requests until it can", "error", err)
	case err == nil && l.err != nil:
		l.logger.Info("the audit log works again")
	}
	l.err = err
	return err == nil
}
