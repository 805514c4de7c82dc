// Package groups finds the groups of a user.
package groups

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/keyberg/keyberg/internal/fault"
)

// A Source knows users' groups.
type Source struct{}

// Open reads files and checks settings. It contacts no server.
func Open(Options, *slog.Logger) (*Source, error) { return &Source{}, nil }

// Lookup returns the groups of user.
func (s *Source) Lookup(context.Context, string) ([]string, error) {
	return nil, fault.GateUnavailable.Errorf("groups cannot be had")
}

// Health says when groups were last read, and why they cannot be now.
func (s *Source) Health() (lastGood time.Time, err error) { return lastGood, errors.New("no groups") }

// Close ends the source's background work.
func (s *Source) Close() {}
