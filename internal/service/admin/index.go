package admin

import (
	"context"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/keyberg/keyberg/internal/gate"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// These keep tables, which users make, from making the status too large to be sent.
const (
	maxFindingsOfKind = 100
	maxHolders        = 10
)

func indexStatus(report *gate.IndexReport) *pb.IndexStatus {
	if report == nil {
		return nil
	}
	status := &pb.IndexStatus{
		Version: report.Version, Stale: report.Stale, Tables: int64(report.Tables), Keys: int64(report.Keys),
		TotalFindings: int64(len(report.Findings)),
	}
	if !report.ReadAt.IsZero() {
		status.ReadTime = timestamppb.New(report.ReadAt)
	}
	if report.Failure != nil {
		status.Error = strings.ToValidUTF8(report.Failure.Error(), "?")
	}
	counts := map[gate.FindingKind]int{}
	for _, f := range report.Findings {
		counts[f.Kind]++
		if counts[f.Kind] <= maxFindingsOfKind {
			status.Findings = append(status.Findings, &pb.IndexFinding{
				Kind: string(f.Kind), Tables: listableNames(f.Tables), GoneTables: listableNames(f.Gone),
				Detail: listable(f.Detail), Remedy: f.Kind.Remedy(),
			})
		}
	}
	return status
}

func listableNames(names []string) (listed []string) {
	for _, name := range names[:min(len(names), maxHolders)] {
		listed = append(listed, listable(name))
	}
	return listed
}

func (h handlers) DismissTable(ctx context.Context, req *pb.DismissTableRequest) (*pb.DismissTableResponse, error) {
	work := func(ctx context.Context, r *gate.Request) error { return r.DismissTable(ctx, req.GetTable()) }
	return &pb.DismissTableResponse{}, do(ctx, h.service(), "dismiss-table", req, work)
}

func (h handlers) AcceptTable(ctx context.Context, req *pb.AcceptTableRequest) (*pb.AcceptTableResponse, error) {
	work := func(ctx context.Context, r *gate.Request) error { return r.AcceptTable(ctx, req.GetTable()) }
	return &pb.AcceptTableResponse{}, do(ctx, h.service(), "accept-table", req, work)
}
