package server

import (
	"context"
	"log/slog"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/limits"
	"github.com/keyberg/keyberg/internal/base/secret"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/keys"
	"github.com/keyberg/keyberg/internal/service"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

type keyHandlers struct {
	pb.UnimplementedKeyServiceServer
	service func() *service.Service
	logger  *slog.Logger
}

func (h keyHandlers) WrapKey(ctx context.Context, req *pb.WrapKeyRequest) (*pb.WrapKeyResponse, error) {
	plaintext := secret.New(req.GetPlaintextKey())
	defer plaintext.Wipe()
	key, err := h.service().Wrap(ctx, who(ctx), wrapRequest(req), plaintext)
	if err != nil {
		return nil, err
	}
	return &pb.WrapKeyResponse{WrappedKey: key.Wrapped, Ttl: durationpb.New(key.TTL)}, nil
}

func (h keyHandlers) UnwrapKey(ctx context.Context, req *pb.UnwrapKeyRequest) (*pb.UnwrapKeyResponse, error) {
	r := keys.Request{KeyID: req.GetKeyId(), AAD: req.GetAad(), Fresh: req.GetFresh()}
	key, err := h.service().Unwrap(ctx, who(ctx), r, req.GetWrappedKey())
	if err != nil {
		return nil, err
	}
	return unwrapResponse(key), nil
}

func (h keyHandlers) GenerateKey(ctx context.Context, req *pb.GenerateKeyRequest) (*pb.GenerateKeyResponse, error) {
	key, err := h.service().Generate(ctx, who(ctx), wrapRequest(req), int(req.GetLength()))
	if err != nil {
		return nil, err
	}
	return &pb.GenerateKeyResponse{PlaintextKey: key.Plaintext.Reveal(), WrappedKey: key.Wrapped,
		Ttl: durationpb.New(key.TTL)}, nil
}

func (h keyHandlers) BatchUnwrapKeys(
	ctx context.Context, req *pb.BatchUnwrapKeysRequest,
) (*pb.BatchUnwrapKeysResponse, error) {
	items := make([]gate.Item, len(req.GetRequests()))
	for i, r := range req.GetRequests() {
		items[i] = gate.Item{KeyID: r.GetKeyId(), AAD: r.GetAad(), Wrapped: r.GetWrappedKey(), Fresh: r.GetFresh()}
	}
	if err := h.service().UnwrapBatch(ctx, who(ctx), items); err != nil {
		return nil, err
	}
	results := make([]*pb.UnwrapResult, len(items))
	for i := range items {
		logInternal(h.logger, pb.KeyService_BatchUnwrapKeys_FullMethodName, items[i].Err)
		results[i] = unwrapResult(&items[i])
	}
	return &pb.BatchUnwrapKeysResponse{Results: results}, nil
}

func (h keyHandlers) RewrapKey(ctx context.Context, req *pb.RewrapKeyRequest) (*pb.RewrapKeyResponse, error) {
	key, err := h.service().Rewrap(ctx, who(ctx), wrapRequest(req), req.GetWrappedKey(), req.GetNewKeyId())
	if err != nil {
		return nil, err
	}
	return &pb.RewrapKeyResponse{WrappedKey: key.Wrapped}, nil
}

func (h keyHandlers) DescribeKey(ctx context.Context, req *pb.DescribeKeyRequest) (*pb.DescribeKeyResponse, error) {
	r := keys.Request{KeyID: req.GetKeyId(), AAD: req.GetAad()}
	d, err := h.service().DescribeWrapped(ctx, who(ctx), r, req.GetWrappedKey())
	if err != nil {
		return nil, err
	}
	return &pb.DescribeKeyResponse{
		Provider: d.Provider, MasterKey: d.MasterKey, Previous: d.Previous, Version: int64(d.Version),
	}, nil
}

func (h keyHandlers) FindTableKeys(
	ctx context.Context, req *pb.FindTableKeysRequest,
) (*pb.FindTableKeysResponse, error) {
	found, err := h.service().Gate.FindTableKeys(ctx, who(ctx), req.GetTable())
	if err != nil {
		return nil, err
	}
	return &pb.FindTableKeysResponse{
		IsProtected: found.Protected, KeyIds: found.KeyIDs, KeyIdPatterns: found.Patterns,
	}, nil
}

func (h keyHandlers) ListKeys(ctx context.Context, req *pb.ListKeysRequest) (*pb.ListKeysResponse, error) {
	page, err := h.service().List(ctx, who(ctx), int(req.GetPageSize()), req.GetPageToken())
	if err != nil {
		return nil, err
	}
	resp := &pb.ListKeysResponse{NextPageToken: page.NextToken}
	for _, info := range page.Keys {
		mode := pb.WrapMode_WRAP_MODE_DIRECT
		if info.Mode == keys.Envelope {
			mode = pb.WrapMode_WRAP_MODE_ENVELOPE
		}
		resp.Keys = append(resp.Keys, &pb.KeyInfo{KeyId: info.KeyID, Provider: info.Provider, Mode: mode})
	}
	return resp, nil
}

// A wrapping is any request that makes a wrapped key.
type wrapping interface {
	GetKeyId() string
	GetAad() []byte
	GetMode() pb.WrapMode
}

func wrapRequest(req wrapping) keys.Request {
	r := keys.Request{KeyID: req.GetKeyId(), AAD: req.GetAad()}
	switch req.GetMode() {
	case pb.WrapMode_WRAP_MODE_DIRECT:
		r.Mode = keys.Direct
	case pb.WrapMode_WRAP_MODE_ENVELOPE:
		r.Mode = keys.Envelope
	}
	return r
}

func unwrapResponse(key keys.Key) *pb.UnwrapKeyResponse {
	resp := &pb.UnwrapKeyResponse{PlaintextKey: key.Plaintext.Reveal(), Ttl: durationpb.New(key.TTL)}
	// Anyone can make copies under any names, and they must not make the answer impossible to send.
	for _, table := range key.Tables[:min(len(key.Tables), limits.KeyTables)] {
		resp.Tables = append(resp.Tables, strings.ToValidUTF8(table[:min(len(table), limits.Metadata)], "?"))
	}
	return resp
}

func unwrapResult(item *gate.Item) *pb.UnwrapResult {
	if item.Err == nil {
		return &pb.UnwrapResult{Result: &pb.UnwrapResult_Key{Key: unwrapResponse(item.Key)}}
	}
	code, reason, message := explain(item.Err)
	failure := &pb.Error{
		Code: int32(code), Reason: string(reason), Message: message, Metadata: fault.Metadata(item.Err),
	}
	return &pb.UnwrapResult{Result: &pb.UnwrapResult_Error{Error: failure}}
}
