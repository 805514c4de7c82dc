// Package server is the daemon's gRPC front end.
//
// It opens the listeners, finds out who calls, and translates between protobuf
// and the service, which makes every decision. Programs that want a daemon of
// their own for tests use package clienttest.
package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/limits"
	"github.com/keyberg/keyberg/internal/service"
	"github.com/keyberg/keyberg/internal/stream"
	"github.com/keyberg/keyberg/internal/wire"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// A Server serves on its listeners until it is told to drain.
type Server struct {
	service   func() *service.Service
	logger    *slog.Logger
	health    *health.Server
	endpoints []endpoint
	// draining ends when the server stops taking calls.
	draining   context.Context
	startDrain context.CancelFunc
}

type endpoint struct {
	listener net.Listener
	grpc     *grpc.Server
}

// New opens all the listeners, or none. Each call goes to the service that svc
// returns at that moment. The caller must then call Serve.
func New(listeners []config.Listener, svc func() *service.Service, logger *slog.Logger) (*Server, error) {
	s := &Server{service: svc, logger: logger, health: health.NewServer()}
	transports, err := transportsOf(listeners, logger)
	if err != nil {
		return nil, err
	}
	var open []net.Listener
	for _, l := range listeners {
		listener, err := listen(l.Address, l.Permissions())
		if err != nil {
			for _, listener := range open {
				_ = listener.Close()
			}
			return nil, err
		}
		open = append(open, listener)
	}
	s.draining, s.startDrain = context.WithCancel(context.Background())
	for i, listener := range open {
		s.endpoints = append(s.endpoints, endpoint{listener, s.newGRPC(transports[i])})
	}
	return s, nil
}

// Check reads the files that the listeners name, and listens nowhere.
func Check(listeners []config.Listener) error {
	_, err := transportsOf(listeners, nil)
	return err
}

// transportsOf returns how each listener secures its connections.
func transportsOf(listeners []config.Listener, logger *slog.Logger) (transports [][]grpc.ServerOption, err error) {
	for i, l := range listeners {
		transport := []grpc.ServerOption{grpc.Creds(newLocalCredentials())}
		if l.TLS != nil {
			if transport, err = tlsOptions(l.TLS, logger); err != nil {
				return nil, fmt.Errorf("listen[%d].tls: %w", i, err)
			}
		}
		transports = append(transports, transport)
	}
	return transports, nil
}

func listen(address wire.Address, mode fs.FileMode) (net.Listener, error) {
	if address.IsUnix() {
		return listenUnix(address.Name, mode)
	}
	return net.Listen(address.Network, address.Name)
}

func (s *Server) newGRPC(transport []grpc.ServerOption) *grpc.Server {
	g := grpc.NewServer(append(transport,
		grpc.UnaryInterceptor(s.interceptUnary),
		grpc.StreamInterceptor(s.interceptStream),
		grpc.ForceServerCodecV2(wire.Codec()),
		grpc.MaxRecvMsgSize(limits.Message),
		grpc.MaxHeaderListSize(64<<10),
		// Even Stop waits for a connection that has not yet said a word.
		grpc.ConnectionTimeout(5*time.Second),
		// A fixed window is what lets the memory budget know a stream's cost.
		grpc.StaticStreamWindowSize(stream.Window),
		grpc.StaticConnWindowSize(16<<20),
		grpc.ReadBufferSize(128<<10),
		grpc.WriteBufferSize(128<<10),
		// Workers keep their stacks, which a new goroutine must grow for each call.
		grpc.NumStreamWorkers(128),
		grpc.WaitForHandlers(true),
	)...)
	pb.RegisterKeyServiceServer(g, keyHandlers{service: s.service, logger: s.logger})
	pb.RegisterStreamServiceServer(g, streamHandlers{service: s.service})
	pb.RegisterAdminServiceServer(g, adminHandlers{service: s.service})
	for name := range g.GetServiceInfo() {
		s.health.SetServingStatus(name, healthpb.HealthCheckResponse_SERVING)
	}
	healthpb.RegisterHealthServer(g, s.health)
	reflection.Register(g)
	return g
}

// Addresses returns where the server listens, with any port 0 filled in.
func (s *Server) Addresses() []string {
	var addresses []string
	for _, e := range s.endpoints {
		addr := e.listener.Addr()
		addresses = append(addresses, wire.Address{Network: addr.Network(), Name: addr.String()}.String())
	}
	return addresses
}

// Serve serves until ctx ends or a listener fails. Then it closes the
// listeners, and gives running calls until drainTimeout to finish.
func (s *Server) Serve(ctx context.Context, drainTimeout time.Duration) error {
	defer context.AfterFunc(ctx, s.startDrain)()
	var running sync.WaitGroup
	errs := make([]error, len(s.endpoints))
	for i, e := range s.endpoints {
		running.Go(func() {
			if err := e.grpc.Serve(e.listener); !errors.Is(err, grpc.ErrServerStopped) {
				errs[i] = err
			}
			s.startDrain()
		})
	}

	<-s.draining.Done()
	s.logger.Info("draining", "timeout", drainTimeout)
	s.health.Shutdown()
	for _, e := range s.endpoints {
		running.Go(e.grpc.GracefulStop)
	}
	deadline := time.AfterFunc(drainTimeout, func() {
		s.logger.Warn("ending the calls that outlasted drain_timeout")
		for _, e := range s.endpoints {
			e.grpc.Stop()
		}
	})
	defer deadline.Stop()
	running.Wait()
	return errors.Join(errs...)
}
