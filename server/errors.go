package server

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/keyberg/keyberg/internal/base/fault"
)

const retryDelay = time.Second

// explain is the one mapping from an error to what the caller learns of it.
func explain(err error) (code codes.Code, reason fault.Reason, message string) {
	reason = fault.ReasonOf(err)
	switch reason {
	case fault.InvalidRequest, fault.BadCiphertext:
		code = codes.InvalidArgument
		if errors.Is(err, fault.ErrUnknownCall) {
			code = codes.Unimplemented
		}
	case fault.StreamCorrupt:
		code = codes.DataLoss
	case fault.KeyNotFound, fault.NotFound:
		code = codes.NotFound
	case fault.KeyDisabled, fault.FileFailed:
		code = codes.FailedPrecondition
	case fault.Unauthenticated:
		code = codes.Unauthenticated
	case fault.Denied, fault.ProviderDenied:
		code = codes.PermissionDenied
	case fault.ProviderUnavailable, fault.GateUnavailable:
		code = codes.Unavailable
	case fault.QueueFull:
		code = codes.ResourceExhausted
	case fault.Canceled:
		code = codes.Canceled
		if errors.Is(err, context.DeadlineExceeded) {
			code = codes.DeadlineExceeded
		}
	default:
		return codes.Internal, fault.Internal, "internal error; see the daemon's log"
	}
	return code, reason, strings.ToValidUTF8(err.Error(), "?")
}

// logInternal logs an error whose text [explain] keeps from the caller.
func logInternal(logger *slog.Logger, method string, err error) {
	if err != nil && fault.ReasonOf(err) == fault.Internal {
		logger.Error("internal error", "method", method, "error", err)
	}
}

func statusOf(err error) *status.Status {
	code, reason, message := explain(err)
	details := []protoadapt.MessageV1{&errdetails.ErrorInfo{Domain: fault.Domain, Reason: string(reason),
		Metadata: fault.Metadata(err)}}
	if code == codes.Unavailable || code == codes.ResourceExhausted {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(retryDelay)})
	}
	plain := status.New(code, message)
	if detailed, err := plain.WithDetails(details...); err == nil {
		return detailed
	}
	return plain
}

// transportError gives a reason to a failure of gRPC's own on a stream. gRPC
// has told the caller already, so this is for the audit log.
func transportError(err error) error {
	s, ok := status.FromError(err)
	switch {
	case err == nil || !ok:
		return err
	case s.Code() == codes.ResourceExhausted || s.Code() == codes.Internal:
		return fault.InvalidRequest.Errorf("%s", s.Message())
	}
	return fault.Canceled.Errorf("%s", s.Message())
}
