package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/server/internal/awsproto"
)

// An awsFront is a [front] for AWS KMS's protocol.
type awsFront struct {
	http *http.Server
	tls  *tls.Config // nil on an insecure listener
}

func (s *Server) newAWS(l config.Listener) (front, error) {
	f := awsFront{http: &http.Server{
		Handler:           awsproto.Handler{Service: s.service, Logger: s.logger, Insecure: l.Insecure},
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      2 * time.Minute,
		// To net/http, zero would mean the ReadTimeout.
		IdleTimeout:    cmp.Or(s.limits.IdleConnection, -1),
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(s.logger.Handler(), slog.LevelDebug),
	}}
	var err error
	if l.TLS != nil {
		f.tls, err = serverTLS(l.TLS, s.logger)
	}
	return f, err
}

func (f awsFront) Serve(listener net.Listener) error {
	if f.tls != nil {
		listener = tls.NewListener(listener, f.tls)
	}
	if err := f.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Their errors are those of closing a listener that is done with.
func (f awsFront) GracefulStop() { _ = f.http.Shutdown(context.Background()) }
func (f awsFront) Stop()         { _ = f.http.Close() }
