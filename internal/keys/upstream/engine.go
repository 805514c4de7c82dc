package upstream

import (
	"context"
	"errors"
	"fmt"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/base/tableview"
	"github.com/keyberg/keyberg/internal/keys"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// OpenTable implements [keys.TableHub].
func (h *Hub) OpenTable(ctx context.Context, caller identity.Caller, q tableview.Question) (tableview.Answer, error) {
	resp, err := call(ctx, h, caller, func(ctx context.Context, c *client.Client) (*pb.OpenTableResponse, error) {
		return c.OpenTable(ctx, q.Proto())
	})
	if err != nil {
		return tableview.Answer{}, sayOrder(err)
	}
	answer, err := tableview.AnswerOf(resp)
	if err == nil && len(answer.Keys) != len(q.Wrapped) {
		answer.Wipe()
		return tableview.Answer{}, fmt.Errorf("the hub has sent %d keys for %d", len(answer.Keys), len(q.Wrapped))
	}
	return answer, err
}

// ListTables implements [keys.TableHub].
func (h *Hub) ListTables(ctx context.Context, caller identity.Caller, l tableview.Listing) (tableview.Listed, error) {
	resp, err := call(ctx, h, caller, func(ctx context.Context, c *client.Client) (*pb.ListTablesResponse, error) {
		return c.ListTables(ctx, l.Proto())
	})
	return tableview.Listed{Tables: resp.GetTables(), Patterns: resp.GetPatterns()}, sayOrder(err)
}

// sayOrder adds to the refusal of an old hub in which order to upgrade.
func sayOrder(err error) error {
	if errors.Is(err, keys.ErrOldHub) {
		return fmt.Errorf("%w first, then its sidecars, and then the reader", keys.ErrOldHub)
	}
	return err
}
