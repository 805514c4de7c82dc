package fromlake

import (
	"context"
	"sync"

	"github.com/keyberg/keyberg/internal/lake/catalog"
)

// A connector keeps one session with the catalog, and makes another once a listing has failed.
type connector struct {
	opts catalog.Options
	// turn guards current. It is a channel, so that a request need not wait out another's login.
	turn    chan struct{}
	current *session
	closing sync.WaitGroup
}

type session struct {
	*catalog.Session
	users sync.WaitGroup
}

func newConnector(opts catalog.Options) *connector {
	return &connector{opts: opts, turn: make(chan struct{}, 1)}
}

// borrow returns the session, and whether it is new. The caller must call Done on its users.
func (c *connector) borrow(ctx context.Context) (s *session, isNew bool, err error) {
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	defer func() { <-c.turn }()
	if c.current == nil {
		connected, err := catalog.Connect(ctx, c.opts)
		if err != nil {
			return nil, false, err
		}
		c.current = &session{Session: connected}
		isNew = true
	}
	c.current.users.Add(1)
	return c.current, isNew, nil
}

// discard closes a session once its users are done.
func (c *connector) discard(s *session) {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	if s == nil || s != c.current {
		return
	}
	c.current = nil
	c.closing.Go(func() {
		s.users.Wait()
		s.Close()
	})
}

// close must follow the last use.
func (c *connector) close() {
	c.discard(c.current)
	c.closing.Wait()
}

func (c *connector) all(ctx context.Context) ([]catalog.Listed, []catalog.Gap, error) {
	s, isNew, err := c.borrow(ctx)
	if err != nil {
		return nil, nil, err
	}
	tables, gaps, err := s.All(ctx)
	s.users.Done()
	if err == nil || ctx.Err() != nil {
		return tables, gaps, err
	}
	c.discard(s)
	if isNew {
		return nil, nil, err
	}
	// The server may only have restarted, and left the session with dead connections.
	return c.all(ctx)
}

func (c *connector) find(ctx context.Context, name catalog.Name) (*catalog.Found, error) {
	s, _, err := c.borrow(ctx)
	if err != nil {
		return nil, err
	}
	defer s.users.Done()
	return s.Find(ctx, name)
}
