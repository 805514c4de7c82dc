package reader

import (
	"context"
	"errors"
	"fmt"
	"path"

	icetable "github.com/apache/iceberg-go/table"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/glob"
	"github.com/keyberg/keyberg/internal/base/secret"
	"github.com/keyberg/keyberg/internal/base/tablename"
	"github.com/keyberg/keyberg/internal/base/wire"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/gate/ranger"
	"github.com/keyberg/keyberg/internal/lake/catalog"
	"github.com/keyberg/keyberg/internal/reader/fromranger"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/table/restrict"
)

// An opened table is one that the call's user may scan.
type opened struct {
	*table.Table
	call         *call
	name         string
	policies     *ranger.Policies // nil without Ranger
	restrictions []restrict.Restrictions
	// grant opens nothing until the gate has allowed the scan.
	grant gate.ScanGrant
	// keyErr is why the daemon gave no key, in words for the caller.
	keyErr error
}

// open finds a table and the user's restrictions on it, or refuses her. It needs a key only
// for encrypted metadata, and asks for that once the gate has allowed the scan.
func (c *call) open(ctx context.Context, name string) (*opened, error) {
	keyIDs := c.svc.Gate.Routes().Protecting(name)
	if len(keyIDs) == 0 {
		return nil, c.deny(name, "it is not among the tables of any key")
	}
	policies, err := c.ranger(name)
	if err != nil {
		return nil, err
	}
	found, err := c.find(ctx, name)
	if err != nil {
		return nil, err
	}
	t := &opened{call: c, name: name, policies: policies}
	stored, err := table.Fetch(ctx, found.Storage, found.MetadataPath, found.Hash)
	if err != nil {
		return nil, t.unloadable(ctx, keyIDs, err)
	}
	if err := t.authorize(ctx, stored.KeyID); err != nil {
		return nil, err
	}
	if t.Table, err = stored.Open(ctx, t.unwrap); err != nil {
		return nil, t.unreadable(ctx, err)
	}
	if err := t.CheckRecorded(found.Hash, found.KeyID); err != nil {
		return nil, t.unreadable(ctx, err)
	}
	// An encrypted metadata.json is itself a secret, even with no manifest to tell whose it is.
	if t.MetadataKEK != "" {
		if err := t.checkFolders(ctx, t.MetadataFolder()+"/"+path.Base(t.Path)); err != nil {
			return nil, err
		}
	}
	return t, t.collectRestrictions(ctx, found)
}

// ranger returns the policies, or nil without Ranger, if they let the user read some of a table.
func (c *call) ranger(name string) (*ranger.Policies, error) {
	policies, err := c.svc.Gate.HivePolicies()
	if policies == nil || err != nil {
		return nil, err
	}
	if d := policies.Readable(c.RangerUser(), []string{name}); !d.Allowed {
		return nil, c.deny(name, d.Why)
	}
	return policies, nil
}

func (t *opened) authorize(ctx context.Context, keyID string) error {
	c := t.call
	if keyID == "" {
		return c.deny(t.name, "it is not encrypted")
	}
	if !c.listing {
		c.NoteKeyID(keyID)
	}
	// Case counts, since to a catalog another spelling may be another table.
	if !tablename.MatchAny(c.svc.Gate.Routes().Tables(keyID), t.name) {
		return c.deny(t.name, "it is not among the tables of its key "+fault.Quote(keyID))
	}
	grant, verdict, err := c.AuthorizeScan(ctx, keyID)
	if err == nil && !verdict.Allowed {
		return c.deny(t.name, verdict.Why())
	}
	t.grant = grant
	return err
}

// collectRestrictions collects the catalog's restrictions and Ranger's.
func (t *opened) collectRestrictions(ctx context.Context, found *catalog.Found) error {
	c := t.call
	fromCatalog, err := restrict.Parse(found.Restrictions)
	if err != nil {
		return t.inapplicable(ctx, fmt.Errorf("the catalog's read-restrictions: %w", err))
	}
	if !fromCatalog.IsZero() && !c.catalog.AsksAsUser() {
		return t.inapplicable(ctx, errors.New("the catalog has restrictions for the server's own login, "+
			"and so perhaps others for the user; choose another catalog.login"))
	}
	t.restrictions = append(t.restrictions, fromCatalog)
	if t.policies == nil {
		return nil
	}
	var fromRanger restrict.Restrictions
	view, err := t.policies.View(c.RangerUser(), t.name, fromranger.Schema(t.CurrentSchema(), t.Schemas()), false)
	if err == nil {
		fromRanger, err = fromranger.Restrictions(view, c.RangerUser().User, t.CurrentSchema(), t.Schemas())
	}
	if errors.Is(err, ranger.ErrNoColumn) {
		return c.deny(t.name, err.Error())
	} else if err != nil {
		return t.inapplicable(ctx, err)
	}
	t.restrictions = append(t.restrictions, fromRanger)
	return nil
}

// capability returns what this server promises the daemon in exchange for the key. It promises
// Ranger's restrictions only if it knows of some for the user, and else the catalog's, if it asks
// the catalog as the user. So a daemon whose policies restrict the user, when this server's do
// not, refuses the key.
func (t *opened) capability(keyID string) string {
	c := t.call
	tables := c.svc.Gate.Routes().Tables(keyID)
	switch {
	case t.policies != nil && !t.policies.Tables(c.RangerUser(), "select", tables).Allowed:
		return wire.ReadRestrictions
	case c.catalog.AsksAsUser():
		return wire.CatalogRestrictions
	}
	return ""
}

// unwrap is the callback by which the table gets its key-encryption keys.
func (t *opened) unwrap(ctx context.Context, keyID string, wrapped []byte) ([]byte, error) {
	c := t.call
	capability := t.capability(keyID)
	key, err := t.grant.Unwrap(ctx, capability, wrapped)
	if errors.Is(err, fault.Denied) && capability == "" {
		err = fmt.Errorf("%w; this server declared no capability, "+
			`since it knows of no restrictions for the user, so she needs "unwrap"`, err)
	} else if errors.Is(err, fault.Denied) {
		err = fmt.Errorf("%w; this server declared the capability %s", err, capability)
	}
	if err != nil {
		t.keyErr = c.logAndRedact(ctx, fault.ReasonOf(err), t.name, "the daemon does not give its key", err)
		return nil, err
	}
	return key.Plaintext.Reveal(), nil
}

// manifestListKey returns the key of the snapshot's manifest list, once its files are known to be this
// table's. ManifestList asks the daemon for a key through [opened.unwrap].
func (t *opened) manifestListKey(ctx context.Context, snapshot *icetable.Snapshot) (secret.Bytes, error) {
	list, err := t.ManifestList(ctx, snapshot)
	if err == nil && list.Key == nil {
		err = list.Fault(table.Plaintext, "it is not encrypted")
	}
	if err != nil {
		return secret.Bytes{}, t.unreadable(ctx, err)
	}
	manifests, err := t.Manifests(ctx, list)
	if err != nil {
		return secret.Bytes{}, t.unreadable(ctx, err)
	}
	paths := make([]string, len(manifests))
	for i, m := range manifests {
		paths[i] = m.Path
	}
	if err := t.checkFolders(ctx, paths...); err != nil {
		return secret.Bytes{}, err
	}
	return list.Key.Bytes, nil
}

// checkFolders refuses the table unless these paths, which must be authentic, are in its own folder.
func (t *opened) checkFolders(ctx context.Context, paths ...string) error {
	names, err := t.grant.Names(ctx)
	if err != nil {
		return err
	}
	for _, file := range paths {
		if err := checkFolder(t.name, file, names.Tables, t.call.catalog.Folders); err != nil {
			return t.call.deny(t.name, err.Error())
		}
	}
	return nil
}

// unloadable is for a table whose own key is unknown. A user who may scan under none of
// those that it could have is not told that it exists.
func (t *opened) unloadable(ctx context.Context, keyIDs []glob.Pattern, cause error) error {
	for _, keyID := range keyIDs {
		if !keyID.IsLiteral() { // she may have a key of this pattern, and must not miss an outage
			return t.unreadable(ctx, cause)
		}
		v, err := t.call.Decide(ctx, gate.Access{Action: policy.Scan, KeyID: keyID.String()})
		if err != nil {
			return err
		}
		if v.Allowed {
			return t.unreadable(ctx, cause)
		}
	}
	return t.call.deny(t.name, "the user may scan under no key that has it among its tables")
}

func (t *opened) unreadable(ctx context.Context, cause error) error {
	if t.keyErr != nil {
		return t.keyErr
	}
	return t.call.logAndRedact(ctx, fault.FileFailed, t.name, "it cannot be read", cause)
}

func (t *opened) inapplicable(ctx context.Context, cause error) error {
	return t.call.logAndRedact(ctx, fault.Denied, t.name, "the user's restrictions cannot be applied", cause)
}
