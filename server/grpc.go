package server

import (
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/experimental"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/limits"
	"github.com/keyberg/keyberg/internal/stream"
	"github.com/keyberg/keyberg/internal/wire"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// A grpcFront is a [front] for keyberg's own API.
type grpcFront struct{ *grpc.Server }

func (f grpcFront) Serve(listener net.Listener) error {
	if err := f.Server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func (s *Server) newGRPC(l config.Listener) (_ front, err error) {
	transport := []grpc.ServerOption{grpc.Creds(newLocalCredentials())}
	if l.TLS != nil {
		if transport, err = tlsOptions(l.TLS, s.logger); err != nil {
			return nil, err
		}
	}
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
		grpc.ReadBufferSize(wire.ReadBufferSize(l.TLS != nil)),
		grpc.WriteBufferSize(wire.BufferSize),
		experimental.BufferPool(wire.BufferPool()),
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
	return grpcFront{g}, nil
}
