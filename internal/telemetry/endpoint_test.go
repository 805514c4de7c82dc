package telemetry

import (
	"bufio"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"time"
)

func TestIdleConnectionsMakeRoomForAProbe(t *testing.T) {
	endpoint, err := New().Serve("127.0.0.1:0", false, func() error { return nil }, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer endpoint.Close()
	conns := make([]net.Conn, maxConnections+1)
	for i := range conns {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", endpoint.Addr)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		conns[i] = conn
		// The deadline only turns a hang into a failure, before the idle ones time out.
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, _ = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: pod\r\n\r\n") // the read shows a failure
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil || resp.StatusCode != http.StatusOK {
			t.Fatalf("probe %d: got %v, %v", i, resp, err)
		}
		_ = resp.Body.Close()
	}
	if _, err := conns[0].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest connection: got %v, want it closed", err)
	}
}
