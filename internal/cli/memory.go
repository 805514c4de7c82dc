package cli

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/keyberg/keyberg/internal/container"
)

const (
	// gcPercent lets garbage grow to a third of what is live, which is mostly cached
	// keys and stream buffers.
	gcPercent = 35
	// ballastSize keeps a small heap from being collected hundreds of times a
	// second. The ballast is never written to, and so takes no real memory.
	ballastSize = 32 << 20
)

// tuneMemory sets the collector up for a daemon, unless the operator has. Call
// what it returns when the daemon has ended.
func tuneMemory() (keepAlive func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	debug.SetGCPercent(gcPercent)
	if limit, ok := container.MemoryLimit(); ok {
		// The rest is for the program's code, and the kernel's socket buffers.
		debug.SetMemoryLimit(limit/10*8 + ballastSize)
	}
	ballast := make([]byte, ballastSize)
	return func() { runtime.KeepAlive(ballast) }
}
