package inventory

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/base/pause"
)

// patience is how long one question waits for room in the caller's resource group.
const patience = time.Minute

// A daemon is safe for concurrent use.
type daemon struct {
	client *client.Client
	// gone is set once the daemon has not answered, so that the remaining tables do not each wait for it.
	gone atomic.Pointer[error]
}

func (d *daemon) describe(ctx context.Context, keyID string, wrapped []byte) (client.Description, error) {
	deadline := time.Now().Add(patience)
	for {
		if gone := d.gone.Load(); gone != nil {
			return client.Description{}, *gone
		}
		description, err := d.client.DescribeKey(ctx, client.DescribeRequest{KeyID: keyID, Wrapped: wrapped})
		if errors.Is(err, client.ErrUnreachable) {
			d.gone.Store(&err)
		}
		refusal, ok := errors.AsType[*client.Error](err)
		mayWait := ok && errors.Is(err, client.ErrQueueFull) && time.Now().Before(deadline)
		if !mayWait || !pause.For(ctx, max(refusal.RetryAfter, 50*time.Millisecond)) {
			return description, err
		}
	}
}
