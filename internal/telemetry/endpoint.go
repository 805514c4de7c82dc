package telemetry

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/keyberg/keyberg/internal/base/wire"
)

// maxConnections keeps this port, which anyone may call, from using up the descriptors.
const maxConnections = 256

// Serve serves metrics and probes over plain HTTP, until the caller closes the server. Its Addr
// has any port 0 filled in. Ready says why the daemon should get no requests now, if it should not.
func (t *Telemetry) Serve(
	address string, profiles bool, ready func() error, logger *slog.Logger,
) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("metrics.address: %w", err)
	}
	errorLog := slog.NewLogLogger(logger.Handler(), slog.LevelDebug)
	mux := http.NewServeMux()
	options := promhttp.HandlerOpts{MaxRequestsInFlight: 4, DisableCompression: true, ErrorLog: errorLog}
	mux.Handle("GET /metrics", promhttp.HandlerFor(t.registry, options))
	mux.Handle("GET /healthz", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(ready))
	if profiles {
		mux.Handle("GET /debug/pprof/", onlyLoopback(pprof.Index))
		mux.Handle("GET /debug/pprof/profile", onlyLoopback(pprof.Profile))
		mux.Handle("GET /debug/pprof/trace", onlyLoopback(pprof.Trace))
	}
	server := &http.Server{
		Addr:    listener.Addr().String(),
		Handler: mux, ErrorLog: errorLog, MaxHeaderBytes: 16 << 10, ConnState: new(connections).track,
		ReadHeaderTimeout: 5 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 90 * time.Second,
	}
	go func() { _ = server.Serve(listener) }() // it ends by Close alone
	return server, nil
}

// connections makes room for a new one by closing the oldest. If the new one had
// to wait, idle callers could fail the liveness probe and get the daemon killed.
type connections struct {
	mu   sync.Mutex
	open []net.Conn
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state {
	case http.StateClosed:
		c.open = slices.DeleteFunc(c.open, func(other net.Conn) bool { return other == conn })
	case http.StateNew:
		if len(c.open) == maxConnections {
			_ = c.open[0].Close() // its caller may connect again
			c.open = slices.Delete(c.open, 0, 1)
		}
		c.open = append(c.open, conn)
	default:
	}
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	}
}

// onlyLoopback keeps profiles, which cost CPU and show the program's insides,
// from the network that scrapes the metrics, and from web pages.
func onlyLoopback(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !wire.IsLoopbackHost(r.RemoteAddr) || !wire.IsLoopbackHost(r.Host) {
			http.Error(w, "profiles are served on loopback alone; use kubectl port-forward", http.StatusForbidden)
			return
		}
		handle(w, r)
	}
}
