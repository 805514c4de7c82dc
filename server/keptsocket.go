package server

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/keyberg/keyberg/internal/base/pause"
)

// lookEvery is how often the daemon looks whether its socket is still there.
const lookEvery = time.Second

// A keptSocket is a Unix listener that comes back when its file is deleted, as by a
// cleaner of temporary folders. Without its file it could take no new connection.
type keptSocket struct {
	path   string
	mode   fs.FileMode
	logger *slog.Logger
	stop   context.CancelFunc // called under mu

	mu      sync.Mutex
	current *socket
}

func keepSocket(path string, mode fs.FileMode, logger *slog.Logger) (net.Listener, error) {
	first, err := listenUnix(path, mode)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	k := &keptSocket{path: path, mode: mode, logger: logger, stop: stop, current: first}
	go k.watch(ctx)
	return k, nil
}

func (k *keptSocket) socket() *socket {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.current
}

func (k *keptSocket) Addr() net.Addr { return k.socket().Addr() }

func (k *keptSocket) Accept() (net.Conn, error) {
	for {
		s := k.socket()
		conn, err := s.Accept()
		if err == nil || s == k.socket() {
			return conn, err
		}
	}
}

func (k *keptSocket) Close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stop()
	return k.current.Close()
}

func (k *keptSocket) watch(ctx context.Context) {
	failing := false
	for pause.For(ctx, lookEvery) {
		err := k.restore(ctx)
		if err != nil && !failing {
			k.logger.Error("the socket has been deleted, and cannot be made again", "path", k.path, "error", err)
		}
		failing = err != nil
	}
}

// restore listens again if nothing has the path. Whatever has taken it keeps it.
func (k *keptSocket) restore(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	_, err := os.Lstat(k.path)
	if ctx.Err() != nil || !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// The lock is taken anew, since its file may have been deleted too.
	if err := k.current.lock.Unlock(); err != nil {
		return err
	}
	next, err := listenUnix(k.path, k.mode)
	if err != nil {
		return err
	}
	// Not the socket's own Close, which could mistake the new file for its own.
	_ = k.current.Listener.Close()
	k.current = next
	k.logger.Warn("the socket had been deleted, and is there again", "path", k.path)
	return nil
}
