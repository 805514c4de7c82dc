package client

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/keyberg/keyberg/internal/base/limits"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// Ping returns nil once the daemon serves. It needs no permission.
func (c *Client) Ping(ctx context.Context) error {
	return c.retry(ctx, func() error {
		resp, err := healthpb.NewHealthClient(c.link).Check(ctx, &healthpb.HealthCheckRequest{})
		if err == nil && resp.GetStatus() != healthpb.HealthCheckResponse_SERVING {
			return fmt.Errorf("%w at %s: it is shutting down", ErrUnreachable, c.link.address)
		}
		return c.translate(ctx, err)
	})
}

// Status returns the daemon's state. It needs the action "admin".
func (c *Client) Status(ctx context.Context) (*pb.StatusResponse, error) {
	return call(ctx, c, pb.NewAdminServiceClient(c.link).Status, &pb.StatusRequest{})
}

// Purge wipes the daemon's cache and returns how many entries it held. It
// needs the action "admin".
func (c *Client) Purge(ctx context.Context) (int, error) {
	resp, err := call(ctx, c, pb.NewAdminServiceClient(c.link).Purge, &pb.PurgeRequest{})
	return int(resp.GetEntries()), err
}

// Purged is what [Client.PurgeKey] has wiped.
type Purged struct {
	// Entries counts the cached keys.
	Entries int
	// WholeProviders did not tell the key's other names, so all their keys were wiped.
	WholeProviders []string
}

// PurgeKey is [Client.Purge] for the master keys behind one key id, present and previous.
func (c *Client) PurgeKey(ctx context.Context, keyID string) (Purged, error) {
	// The daemon would take an empty id for all keys.
	if err := limits.CheckKeyID(keyID); err != nil {
		return Purged{}, invalid(err)
	}
	resp, err := call(ctx, c, pb.NewAdminServiceClient(c.link).Purge, &pb.PurgeRequest{KeyId: keyID})
	return Purged{Entries: int(resp.GetEntries()), WholeProviders: resp.GetWholeProviders()}, err
}

// Admin returns the whole admin API, with this client's identity and errors. A
// call waits for the daemon as others do, but is never sent twice.
func (c *Client) Admin() pb.AdminServiceClient { return pb.NewAdminServiceClient(once{c.link, c}) }

type once struct {
	grpc.ClientConnInterface
	client *Client
}

func (o once) Invoke(ctx context.Context, method string, req, resp any, opts ...grpc.CallOption) error {
	if err := o.client.Ping(ctx); err != nil {
		return err
	}
	return o.client.translate(ctx, o.ClientConnInterface.Invoke(o.client.outgoing(ctx), method, req, resp, opts...))
}
