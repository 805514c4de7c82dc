package catalog

import (
	"context"
	"sync"
)

// A pool lends connections that serve one request at a time.
type pool[Conn any] struct {
	dial   func(context.Context) (Conn, error)
	hangUp func(Conn)

	mu   sync.Mutex
	idle []Conn
}

// use gives a request its time limit. A connection on which one has failed is not used again.
func (p *pool[Conn]) use(ctx context.Context, request func(context.Context, Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	conn, ok := p.takeIdle()
	if !ok {
		var err error
		if conn, err = p.dial(ctx); err != nil {
			return err
		}
	}
	if err := request(ctx, conn); err != nil {
		p.hangUp(conn)
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, conn)
	return nil
}

func (p *pool[Conn]) takeIdle() (conn Conn, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return conn, false
	}
	conn = p.idle[last]
	p.idle = p.idle[:last]
	return conn, true
}

// close must follow the last use.
func (p *pool[Conn]) close() {
	for conn, ok := p.takeIdle(); ok; conn, ok = p.takeIdle() {
		p.hangUp(conn)
	}
}
