package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
)

// A lab owns the run's processes and files, as testing.T does for a test.
type lab struct {
	ctx      context.Context
	cleanups []func()
}

func newLab(ctx context.Context) *lab { return &lab{ctx: ctx} }

func (l *lab) Context() context.Context         { return l.ctx }
func (l *lab) Helper()                          {}
func (l *lab) Cleanup(f func())                 { l.cleanups = append(l.cleanups, f) }
func (l *lab) Fatal(args ...any)                { l.Fatalf("%s", fmt.Sprint(args...)) }
func (l *lab) Skipf(format string, args ...any) { l.Fatalf(format, args...) }

func (l *lab) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "bench: "+format+"\n", args...)
	l.close()
	os.Exit(1)
}

func (l *lab) TempDir() string {
	dir, err := os.MkdirTemp("", "bench")
	l.must(err)
	l.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (l *lab) must(err error) {
	if err != nil {
		l.Fatal(err)
	}
}

// start runs a server until the lab closes.
func (l *lab) start(program string, args ...string) (pid int) {
	cmd := exec.Command(program, args...)
	l.must(cmd.Start())
	l.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	return cmd.Process.Pid
}

func (l *lab) close() {
	for _, cleanup := range slices.Backward(l.cleanups) {
		cleanup()
	}
	l.cleanups = nil
}
