package ranger

import (
	"log/slog"
	"time"

	"github.com/keyberg/keyberg/internal/fault"
	"github.com/keyberg/keyberg/internal/glob"
)

// A Source keeps policies current.
type Source struct{}

// Open starts a source.
func Open(Options, *slog.Logger) (*Source, error) { return &Source{}, nil }

// Policies returns the current policies.
func (s *Source) Policies() (*Policies, error) {
	return nil, fault.GateUnavailable.Errorf("no Ranger policies are loaded")
}

// Health says when the policies were last confirmed.
func (s *Source) Health() (lastGood time.Time, err error) { return }

// Close stops the source.
func (s *Source) Close() {}

// Policies is one version of a service's policies.
type Policies struct{}

// Access is Ranger's answer for one resource.
func (p *Policies) Access(s Subject, access, database, table, column string) Decision {
	return Decision{}
}

// Tables decides for a key that protects tables.
func (p *Policies) Tables(s Subject, access string, tables []string) Decision { return Decision{} }

// KeyName decides by a KMS service.
func (p *Policies) KeyName(s Subject, access string, name glob.Pattern) Decision { return Decision{} }

const filePoll = 500 * time.Millisecond
