// Package loadgen measures calls to a daemon, for "keyberg bench" and for the
// benchmark harness. Every piece of work here checks its own answer. The doctor
// makes its round trip of a stream with [Daemon] too.
package loadgen

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// A Call does one piece of work.
type Call func(ctx context.Context) error

// A Sample is what one turn measured.
type Sample struct {
	// Units counts the work done: calls, unless the caller scales it.
	Units    float64
	Elapsed  time.Duration
	P50, P99 time.Duration
}

// Rate returns the units in a second.
func (s Sample) Rate() float64 { return s.Units / s.Elapsed.Seconds() }

// Times returns s with each call counted as n units.
func (s Sample) Times(n float64) Sample {
	s.Units *= n
	return s
}

// Closed has each caller make one call after another for d, and at least one.
func Closed(ctx context.Context, callers int, d time.Duration, call Call) (Sample, error) {
	group, ctx := errgroup.WithContext(ctx)
	latencies := make([][]time.Duration, callers)
	start := time.Now()
	for i := range callers {
		group.Go(func() (err error) {
			for began := time.Now(); err == nil && (latencies[i] == nil || began.Sub(start) < d); {
				err = call(ctx)
				now := time.Now()
				latencies[i], began = append(latencies[i], now.Sub(began)), now
			}
			return err
		})
	}
	err := group.Wait()
	return summarize(time.Since(start), slices.Concat(latencies...)), err
}

// Open starts calls at a fixed rate for d, whether or not the earlier ones have
// ended, so that a stall shows in the latency of all the calls that it delays.
func Open(ctx context.Context, perSecond int, d time.Duration, call Call) (Sample, error) {
	group, ctx := errgroup.WithContext(ctx)
	var mu sync.Mutex
	var latencies []time.Duration
	start := time.Now()
	for due := time.Duration(0); due < d && ctx.Err() == nil; due += time.Second / time.Duration(perSecond) {
		time.Sleep(time.Until(start.Add(due)))
		began := time.Now()
		group.Go(func() error {
			err := call(ctx)
			took := time.Since(began)
			mu.Lock()
			defer mu.Unlock()
			latencies = append(latencies, took)
			return err
		})
	}
	err := group.Wait()
	return summarize(time.Since(start), latencies), err
}

func summarize(elapsed time.Duration, latencies []time.Duration) Sample {
	s := Sample{Units: float64(len(latencies)), Elapsed: elapsed}
	slices.Sort(latencies)
	if len(latencies) > 0 {
		s.P50, s.P99 = latencies[len(latencies)/2], latencies[len(latencies)*99/100]
	}
	return s
}
