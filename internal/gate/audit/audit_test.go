package audit_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/keyberg/keyberg/internal/bubble"
	"github.com/keyberg/keyberg/internal/fault"
	"github.com/keyberg/keyberg/internal/gate/audit"
)

// A disk takes as many bytes as it has room for.
type disk struct {
	mu      sync.Mutex
	data    []byte
	room    int
	writes  int
	latency time.Duration
}

func (d *disk) Write(p []byte) (int, error) {
	time.Sleep(d.latency)
	d.mu.Lock()
	defer d.mu.Unlock()
	n := min(len(p), d.room)
	d.data, d.room, d.writes = append(d.data, p[:n]...), d.room-n, d.writes+1
	if n < len(p) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func (d *disk) setRoom(room int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.room = room
}

type rig struct {
	*testing.T
	disk
	log      *audit.Log
	messages bytes.Buffer
	taken    []string // the request ids that Record accepted
}

func (r *rig) start(onFailure audit.OnFailure) *audit.Log {
	return audit.New(&r.disk, onFailure, slog.New(slog.NewTextHandler(&r.messages, nil)))
}

func (r *rig) record(source string) bool {
	id := strconv.Itoa(len(r.taken))
	err := r.log.Record(&audit.Line{RequestID: id, Source: source})
	if err == nil {
		r.taken = append(r.taken, id)
	} else if !errors.Is(err, fault.GateUnavailable) {
		r.Errorf("got %v", err)
	}
	return err == nil
}

func (r *rig) want(ok bool, what string) {
	r.Helper()
	if !ok {
		r.Error("want: " + what)
	}
}

// wantAllWritten checks that the disk holds each accepted line once, whole and in order.
func (r *rig) wantAllWritten() {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	var written []string
	for text := range bytes.Lines(r.data) {
		var line audit.Line
		r.want(json.Unmarshal(text, &line) == nil && bytes.HasSuffix(text, []byte("\n")), "whole lines")
		written = append(written, line.RequestID)
	}
	if !slices.Equal(written, r.taken) {
		r.Errorf("wrote %v of %v", written, r.taken)
	}
}

func (r *rig) close() {
	r.Helper()
	r.want(r.log.Close() == nil, "a clean close")
	r.wantAllWritten()
}

func TestLog(t *testing.T) {
	fullAfter := func(room int) func(*rig) {
		return func(r *rig) {
			r.setRoom(room)
			for range 3 {
				r.want(r.record(""), "lines taken until a write fails")
			}
			time.Sleep(time.Minute)
			r.want(!r.record(""), "a refusal while the disk is full")
			r.setRoom(math.MaxInt)
			time.Sleep(2 * time.Second)
			r.wantAllWritten()
			r.want(r.record(""), "lines taken again")
			r.close()
			said := r.messages.String()
			r.want(strings.Count(said, "level=ERROR") == 1 && strings.Count(said, "works again") == 1, "one message each way")
		}
	}
	for name, test := range map[string]func(*rig){
		"lines are written in batches without a close": func(r *rig) {
			for range 2 {
				for range 100 {
					r.record("a line\nbreak")
				}
				time.Sleep(time.Second)
				r.wantAllWritten()
			}
			r.close()
			r.want(r.writes == 2, "two writes")
		},
		"full disk refuses requests, then recovers with nothing lost": fullAfter(0),
		"partial write goes on in the middle of its line":             fullAfter(150),
		"line queued during a failing write is kept": func(r *rig) {
			r.latency, r.room = time.Second, 10
			r.record("")
			time.Sleep(time.Second / 2)
			r.want(r.record(""), "a line taken")
			time.Sleep(time.Minute)
			r.setRoom(math.MaxInt)
			r.close()
		},
		"stalled disk bounds the queue": func(r *rig) {
			r.latency = time.Minute
			for len(r.taken) < 100 && r.record(strings.Repeat("x", 1<<20)) {
				continue
			}
			r.want(len(r.taken) == 16, "a refusal after 16 MiB")
			time.Sleep(2 * time.Minute)
			r.close()
		},
		"write that blocks is a failure until it ends": func(r *rig) {
			r.latency = time.Minute
			r.record("")
			time.Sleep(30 * time.Second)
			r.want(r.log.Failing() && r.log.Refusing() && !r.record(""), "a refusal")
			time.Sleep(time.Minute)
			r.want(!r.log.Failing() && r.log.Lost() == 0, "a sound log")
			r.close()
			r.want(strings.Contains(r.messages.String(), "has blocked"), "the cause in the log")
		},
		"close writes the queue and refuses later lines": func(r *rig) {
			r.record("")
			r.close()
			r.want(!r.record(""), "a refusal")
		},
		"no line is taken and lost during a close": func(r *rig) {
			r.latency = time.Second
			r.record("")
			closed := make(chan error)
			go func() { closed <- r.log.Close() }()
			time.Sleep(time.Second / 2)
			r.record("")
			r.want(<-closed == nil, "a clean close")
			r.wantAllWritten()
		},
		"close reports lost lines": func(r *rig) {
			r.setRoom(0)
			r.record("")
			r.want(errors.Is(r.log.Close(), syscall.ENOSPC), "the disk's error")
		},
		"close gives up on a stalled disk and refuses later lines": func(r *rig) {
			r.latency = time.Hour
			r.record("")
			r.want(r.log.Close() != nil, "an error")
			r.want(!r.record(""), "a refusal")
			time.Sleep(2 * time.Hour)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				r := &rig{T: t, disk: disk{room: math.MaxInt}}
				r.log = r.start(audit.Refuse)
				test(r)
			})
		})
	}
}

func TestContinueKeepsWhatFitsAndCountsTheRest(t *testing.T) {
	for name, broken := range map[string]*rig{
		"full disk":    {disk: disk{room: 10}},
		"stalled disk": {disk: disk{room: math.MaxInt, latency: time.Minute}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				r := broken
				r.T, r.log = t, r.start(audit.Continue)
				for range 20 {
					r.want(r.record(strings.Repeat("x", 1<<20)), "no refusal")
					time.Sleep(2 * time.Second)
				}
				r.want(r.log.Failing() && !r.log.Refusing() && r.log.Lost() == 4, "16 MiB kept, and 4 lines lost")
				r.setRoom(math.MaxInt)
				time.Sleep(time.Hour)
				r.taken = r.taken[:16]
				r.record("")
				time.Sleep(time.Hour)
				r.want(!r.log.Failing() && r.log.Lost() == 4, "a sound log")
				r.close()
				said := r.messages.String()
				r.want(strings.Contains(said, "requests go on") && strings.Count(said, "dropping lines") == 1 && strings.Count(said, "lines_lost=4") == 1, "the loss in the log")
			})
		})
	}
}
