// Package admin carries out administrators' requests. It works on the API's own messages,
// since those are the same over gRPC and over HTTP.
package admin

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/keyberg/keyberg/internal/base/livefile"
	"github.com/keyberg/keyberg/internal/base/version"
	"github.com/keyberg/keyberg/internal/format/ags1"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/service"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

type handlers struct {
	pb.UnimplementedAdminServiceServer
	service func() *service.Service
}

// New returns the admin API. Each request passes through the gate of the service that svc
// returns at that moment, and its context must come from [gate.WithCaller].
func New(svc func() *service.Service) pb.AdminServiceServer { return handlers{service: svc} }

// do runs work for an administrator. Change is the request if the audit log is to show it, and else nil.
func do(ctx context.Context, s *service.Service, operation string, change proto.Message, work gate.Work) error {
	access := gate.Access{Action: policy.Admin, Keyless: true, Operation: operation}
	if change != nil {
		// Only a bad mask fails this, and then the request fails too.
		detail, _ := protojson.MarshalOptions{UseProtoNames: true}.Marshal(change)
		access.Detail = string(detail)
	}
	return s.Gate.Do(ctx, gate.CallerOf(ctx), access, work)
}

// Status asks no KMS.
func (h handlers) Status(ctx context.Context, _ *pb.StatusRequest) (*pb.StatusResponse, error) {
	s := h.service()
	if err := do(ctx, s, "status", nil, nil); err != nil {
		return nil, err
	}
	cache, streams := s.Cache.Stats(), s.Budget.Usage()
	resp := &pb.StatusResponse{
		Version:     version.String(),
		Uptime:      durationpb.New(time.Since(s.Started)),
		ConfigError: strings.ToValidUTF8(s.ConfigError, "?"),
		HardwareAes: ags1.HasHardware(),
		Cache: &pb.CacheStatus{
			Entries:    int64(cache.Entries),
			MaxEntries: int64(cache.MaxEntries),
			Ttl:        durationpb.New(cache.TTL),
			Hits:       cache.Hits,
			Misses:     cache.Misses,
		},
		Streams: &pb.StreamStatus{Running: streams.Running, MemoryUsed: streams.Used, MemoryBudget: streams.Size},

		PoliciesVersion: s.Gate.PoliciesVersion(),
		Index:           indexStatus(s.Gate.IndexReport()),
	}
	for _, p := range s.Providers {
		resp.Providers = append(resp.Providers, providerStatus(p))
	}
	for _, setting := range slices.Sorted(maps.Keys(s.Sources)) {
		resp.Sources = append(resp.Sources, sourceStatus(setting, s.Sources[setting]))
	}
	return resp, nil
}

func sourceStatus(setting string, source livefile.Followed) *pb.SourceStatus {
	status := &pb.SourceStatus{Setting: setting}
	lastGood, err := source.Health()
	if !lastGood.IsZero() {
		status.LastGoodTime = timestamppb.New(lastGood)
	}
	if err != nil {
		status.Error = strings.ToValidUTF8(err.Error(), "?")
	}
	return status
}

func providerStatus(p service.Provider) *pb.ProviderStatus {
	s := p.Guard.Status()
	status := &pb.ProviderStatus{Name: p.Name, Type: p.Type, State: string(s.State), Calls: s.Calls}
	if s.LastError != "" {
		status.LastError = strings.ToValidUTF8(s.LastError, "?")
		status.LastErrorTime = timestamppb.New(s.LastErrorAt)
	}
	return status
}

// Purge wipes the cache, starts new branch keys, and counts the wiped entries. It does so
// before its audit line, so that a failing log cannot keep a revoked key in use.
func (h handlers) Purge(ctx context.Context, req *pb.PurgeRequest) (*pb.PurgeResponse, error) {
	s, resp := h.service(), &pb.PurgeResponse{}
	if req.GetKeyId() != "" {
		return resp, do(ctx, s, "purge", req, func(ctx context.Context, r *gate.Request) error {
			purged, err := r.PurgeKey(ctx, req.GetKeyId())
			resp.Entries = int64(purged.Entries)
			resp.WholeProviders = purged.WholeProviders
			return err
		})
	}
	return resp, do(ctx, s, "purge", nil, func(_ context.Context, r *gate.Request) error {
		// In this order, no request in between can bring an old branch key back.
		if err := r.DropBranchKeys(); err != nil {
			return err
		}
		resp.Entries = int64(s.Cache.Purge())
		return nil
	})
}
