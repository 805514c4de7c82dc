// Command bench measures a keyberg daemon beside its peers, in one run.
//
// The daemon, Vault and a bare gRPC server are each a process of their own.
// Contenders take turns, round after round, so that a noisy moment costs them
// all alike, and every answer is checked.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"time"
)

type options struct {
	keyberg string
	rounds  int
	turn    time.Duration
	longGiB int64
}

func main() {
	var opts options
	flag.StringVar(&opts.keyberg, "keyberg", "keyberg", "the daemon's `program`")
	flag.IntVar(&opts.rounds, "rounds", 5, "turns for each contender")
	flag.DurationVar(&opts.turn, "turn", 2*time.Second, "length of a turn of calls")
	flag.Int64Var(&opts.longGiB, "long", 10, "`GiB` in the stream whose memory is measured")
	peer := flag.String("peer", "", "serve as the bare gRPC server on this `socket`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	l := newLab(ctx)
	defer l.close()
	if *peer != "" {
		l.must(servePeer(*peer))
		return
	}

	fmt.Printf("%s, %s/%s, %d CPUs; median of %d turns, with the lowest and highest\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), opts.rounds)
	r := newRig(l, opts.keyberg)
	compare(l, opts.rounds, "Cached unwrap, 64 callers", "calls/s", r.unwraps(64, opts.turn))
	compare(l, opts.rounds, "Cached unwrap, 1 caller", "calls/s", r.unwraps(1, opts.turn))
	compare(l, opts.rounds, "One stream of 1 GiB", "MB/s", r.streams(1<<30))
	fmt.Printf("\nPeak memory of a new daemon that encrypts and decrypts %d GiB at once: %.0f MB\n",
		opts.longGiB, float64(r.peakMemory(opts.longGiB<<30))/1e6)
}
