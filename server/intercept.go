package server

import (
	"context"
	"fmt"
	"runtime/debug"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/keyberg/keyberg/internal/fault"
	"github.com/keyberg/keyberg/internal/gate/policy"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// actionOf returns the action behind one of our methods, and "" for health and
// reflection, which are open to all.
func actionOf(method string) policy.Action {
	switch method {
	case pb.KeyService_WrapKey_FullMethodName:
		return policy.Wrap
	case pb.KeyService_UnwrapKey_FullMethodName, pb.KeyService_BatchUnwrapKeys_FullMethodName:
		return policy.Unwrap
	case pb.KeyService_GenerateKey_FullMethodName:
		return policy.Generate
	case pb.KeyService_RewrapKey_FullMethodName:
		return policy.Rewrap
	case pb.KeyService_ListKeys_FullMethodName:
		return policy.List
	case pb.StreamService_Encrypt_FullMethodName, pb.StreamService_EncryptFile_FullMethodName:
		return policy.Encrypt
	case pb.StreamService_Decrypt_FullMethodName, pb.StreamService_DecryptFile_FullMethodName:
		return policy.Decrypt
	case pb.AdminService_Status_FullMethodName, pb.AdminService_Purge_FullMethodName:
		return policy.Admin
	}
	return ""
}

func (s *Server) interceptUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
	action := actionOf(info.FullMethod)
	if action == "" {
		return handler(ctx, req)
	}
	defer s.finish(info.FullMethod, &err)
	message, _ := req.(proto.Message)
	if ctx, err = s.begin(ctx, action, message); err != nil {
		return nil, err
	}
	return handler(ctx, req)
}

func (s *Server) interceptStream(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	action := actionOf(info.FullMethod)
	if action == "" {
		return s.untilDrain(func() error { return handler(srv, ss) })
	}
	defer s.finish(info.FullMethod, &err)
	ctx, err := s.begin(ss.Context(), action, nil)
	if err != nil {
		return err
	}
	return handler(srv, streamWithContext{ss, ctx})
}

// untilDrain runs a health watch or a reflection stream. Neither ends by itself,
// and neither may hold up a drain. Ending the call is what stops the handler.
func (s *Server) untilDrain(handle func() error) error {
	done := make(chan error, 1)
	go func() { done <- handle() }()
	select {
	case err := <-done:
		return err
	case <-s.draining.Done():
		return status.Error(codes.Unavailable, "the daemon is shutting down")
	}
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }

// begin identifies the caller, and checks the request if there is one yet.
func (s *Server) begin(ctx context.Context, action policy.Action, req proto.Message) (context.Context, error) {
	identity, err := identify(ctx, s.service().Gate.Tokens)
	if err == nil && req != nil {
		err = checkKnown(req.ProtoReflect())
	}
	if err != nil {
		s.service().Refuse(identity, action, err)
		return nil, err
	}
	return context.WithValue(ctx, identityKey{}, identity), nil
}

// finish turns a call's error or panic into its status. It must be deferred.
func (s *Server) finish(method string, err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
	}
	if *err == nil {
		return
	}
	logInternal(s.logger, method, *err)
	*err = statusOf(*err).Err()
}

// checkKnown refuses a field or enum value from a newer API, which may be a
// safeguard that this daemon would otherwise ignore.
func checkKnown(m protoreflect.Message) (err error) {
	if len(m.GetUnknown()) > 0 {
		return fault.InvalidRequest.Errorf("%s has a field that this daemon does not know; leave it out, or upgrade the daemon", m.Descriptor().Name())
	}
	fields := m.Descriptor().Fields()
	for i := 0; i < fields.Len() && err == nil; i++ {
		switch field := fields.Get(i); {
		case field.Enum() == nil && field.Message() == nil || !m.Has(field):
		case field.IsList():
			list := m.Get(field).List()
			for j := 0; j < list.Len() && err == nil; j++ {
				err = checkValue(field, list.Get(j))
			}
		default:
			err = checkValue(field, m.Get(field))
		}
	}
	return err
}

func checkValue(field protoreflect.FieldDescriptor, value protoreflect.Value) error {
	if field.Message() != nil {
		return checkKnown(value.Message())
	}
	if field.Enum().Values().ByNumber(value.Enum()) == nil {
		return fault.InvalidRequest.Errorf("%s is %d, which this daemon does not know; choose another, or upgrade the daemon", field.Name(), value.Enum())
	}
	return nil
}
