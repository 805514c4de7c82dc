package server

import (
	"context"
	"errors"

	"github.com/keyberg/keyberg/internal/base/tableview"
	"github.com/keyberg/keyberg/internal/service"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

type engineHandlers struct {
	pb.UnimplementedEngineServiceServer
	service func() *service.Service
}

func (h engineHandlers) OpenTable(ctx context.Context, req *pb.OpenTableRequest) (*pb.OpenTableResponse, error) {
	answer, err := h.service().Gate.OpenTable(ctx, who(ctx), tableview.QuestionOf(req))
	if refusal, ok := errors.AsType[*tableview.Refusal](err); ok {
		return refusal.Proto(), nil
	} else if err != nil {
		return nil, err
	}
	return answer.Proto(), nil
}

func (h engineHandlers) ListTables(ctx context.Context, req *pb.ListTablesRequest) (*pb.ListTablesResponse, error) {
	listed, err := h.service().Gate.ListTables(ctx, who(ctx), tableview.ListingOf(req))
	if err != nil {
		return nil, err
	}
	return &pb.ListTablesResponse{Tables: listed.Tables, Patterns: listed.Patterns}, nil
}
