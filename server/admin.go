package server

import (
	"context"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/keyberg/keyberg/internal/service"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

type adminHandlers struct {
	pb.UnimplementedAdminServiceServer
	service *service.Service
}

func (h adminHandlers) Status(ctx context.Context, _ *pb.StatusRequest) (*pb.StatusResponse, error) {
	s, err := h.service.Status(who(ctx))
	if err != nil {
		return nil, err
	}
	resp := &pb.StatusResponse{
		Version:     s.Version,
		Uptime:      durationpb.New(s.Uptime),
		HardwareAes: s.HardwareAES,
		Cache: &pb.CacheStatus{
			Entries:    int64(s.Cache.Entries),
			MaxEntries: int64(s.Cache.MaxEntries),
			Ttl:        durationpb.New(s.Cache.TTL),
			Hits:       s.Cache.Hits,
			Misses:     s.Cache.Misses,
		},
		Streams: &pb.StreamStatus{Running: s.Streams.Running, MemoryUsed: s.Streams.Used, MemoryBudget: s.Streams.Size},
	}
	for _, p := range s.Providers {
		resp.Providers = append(resp.Providers, &pb.ProviderStatus{Name: p.Name, Type: p.Type})
	}
	return resp, nil
}

func (h adminHandlers) Purge(ctx context.Context, _ *pb.PurgeRequest) (*pb.PurgeResponse, error) {
	entries, err := h.service.Purge(who(ctx))
	if err != nil {
		return nil, err
	}
	return &pb.PurgeResponse{Entries: int64(entries)}, nil
}
