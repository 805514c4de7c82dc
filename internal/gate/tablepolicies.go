package gate

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/gate/ranger"
)

// keptVersions is how many earlier versions of the policies stay in memory. The index stores the rest.
const keptVersions = 4

// tablePolicies are one version of all that decides by a table's name. The index notes under
// which it has read each table, since a name may mean another table to a later version.
type tablePolicies struct {
	id string
	// since is when this process first had them in force.
	since time.Time
	rules *policy.Policy
	hive  *ranger.Policies // nil without Ranger
}

// storedPolicies is their form in the index's store, compressed with gzip. Later versions must read it.
type storedPolicies struct {
	Rules  []policy.Rule   `json:"rules,omitempty"`
	Ranger json.RawMessage `json:"ranger,omitempty"`
}

func (p *tablePolicies) text() []byte {
	stored := storedPolicies{Rules: p.tableRules()}
	if p.hive != nil {
		stored.Ranger = p.hive.Encode()
	}
	text, _ := json.Marshal(stored) // It holds only text.
	return text
}

func (p *tablePolicies) encode() []byte {
	var document bytes.Buffer
	compressed := gzip.NewWriter(&document)
	// Writing to memory cannot fail.
	_, _ = compressed.Write(p.text())
	_ = compressed.Close()
	return document.Bytes()
}

func decodePolicies(id string, document []byte) (*tablePolicies, error) {
	text, err := gzip.NewReader(bytes.NewReader(document))
	if err != nil {
		return nil, err
	}
	var stored storedPolicies
	if err := json.NewDecoder(text).Decode(&stored); err != nil {
		return nil, err
	}
	p := &tablePolicies{id: id, rules: &policy.Policy{Rules: stored.Rules}}
	if stored.Ranger != nil {
		p.hive, err = ranger.Decode(stored.Ranger)
	}
	return p, err
}

// currentPolicies returns the version in force.
func (g *Gate) currentPolicies() (*tablePolicies, error) {
	hive, err := g.HivePolicies()
	if err != nil {
		return nil, err
	}
	if p := g.current.Load(); p != nil && p.hive == hive {
		return p, nil
	}
	// Thousands of policies take a while to encode, so one request does it for all.
	g.versioning.Lock()
	defer g.versioning.Unlock()
	if p := g.current.Load(); p != nil && p.hive == hive {
		return p, nil
	}
	p := &tablePolicies{since: time.Now(), rules: g.opts.Policy, hive: hive}
	if p.rules == nil {
		p.rules = new(policy.Policy)
	}
	sum := sha256.Sum256(p.text())
	p.id = hex.EncodeToString(sum[:16])
	g.versions.Add(p.id, p)
	g.current.Store(p)
	return p, nil
}

// earlierPolicies returns the version with an id.
func (g *Gate) earlierPolicies(ctx context.Context, id string) (*tablePolicies, error) {
	if p, ok := g.versions.Get(id); ok {
		return p, nil
	}
	g.decoding.Lock()
	defer g.decoding.Unlock()
	p, ok := g.versions.Get(id)
	if ok {
		return p, nil
	}
	document, err := g.opts.Holders.Policies(ctx, id)
	if err == nil {
		p, err = decodePolicies(id, document)
	}
	if id == "" {
		err = errors.New("none were known")
	}
	if err != nil {
		cause := fmt.Sprintf("the policies %q under which a table was last read: %v", id, err)
		err = fault.GateUnavailable.Errorf("the index lacks a part that this key needs; see the audit log")
		return nil, withWhy(err, cause)
	}
	g.versions.Add(id, p)
	return p, nil
}

// restricts reports whether these policies mask, filter or deny a table for anybody.
func (p *tablePolicies) restricts(table string) bool {
	return p.rules.Restricts(table) || p.hive != nil && p.hive.Restricts(table)
}

// sameOn reports whether two versions are sure to say the same about a table, to everybody.
func (p *tablePolicies) sameOn(other *tablePolicies, table string) bool {
	if p == other {
		return true
	}
	sameHive := p.hive == other.hive || p.hive != nil && other.hive != nil && p.hive.SameOn(other.hive, table)
	return sameHive && reflect.DeepEqual(p.tableRules(), other.tableRules())
}

func (p *tablePolicies) tableRules() (rules []policy.Rule) {
	for _, rule := range p.rules.Rules {
		if len(rule.Tables) > 0 {
			rule.Effect = cmp.Or(rule.Effect, policy.Allow)
			rules = append(rules, rule)
		}
	}
	return rules
}
