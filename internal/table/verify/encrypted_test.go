package verify_test

import (
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/format/tablefile"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/table/verify"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

type object = tabletest.Object

func check(t *testing.T, fixture tabletest.Fixture, opts verify.Options) *verify.Report {
	return verify.Run(t.Context(), fixture.Load(t), opts)
}

func noted(r *verify.Report, words string) bool {
	return slices.ContainsFunc(r.Notes, func(note string) bool { return strings.Contains(note, words) })
}

func TestTheGoldenTableIsSound(t *testing.T) {
	r := check(t, tabletest.Golden(t), verify.Options{})
	if r.Result != verify.Sound || r.Files != 8 || r.AuthenticatedFiles != 8 || r.AuthenticatedStatistics != 2 ||
		!r.MetadataEncrypted || !noted(r, "metadata.json is encrypted") || !noted(r, "2 encrypted statistics files") {
		t.Errorf("got %+v", r)
	}
}

func TestDamagedStatistics(t *testing.T) {
	fixture := tabletest.Golden(t)
	files := fixture.Statistics(t)
	f, local := files[0], fixture.Local(files[0].Path)
	stored := testutil.Value(os.ReadFile(local))
	metadata, _ := fixture.ReadMetadata(t)
	rewritten := func(size int64, edit func(*tablefile.Header)) []byte {
		header := testutil.Value(tablefile.Parse(stored)).Header
		edit(header)
		return tabletest.Encrypt(t, *header, metadata.Keys[0], make([]byte, size))
	}
	changed := slices.Clone(stored)
	changed[len(changed)-20]++
	for name, test := range map[string]struct {
		stored []byte
		want   table.Problem
	}{
		"a changed byte":  {changed, table.Changed},
		"a cut":           {stored[:100], table.Cut},
		"another name":    {testutil.Value(os.ReadFile(fixture.Local(files[1].Path))), verify.Swapped},
		"another table's": {rewritten(f.Size, func(h *tablefile.Header) { h.TableUUID = "other" }), verify.Swapped},
		"another table's, under its key": {
			rewritten(f.Size, func(h *tablefile.Header) { h.TableUUID, h.KEKID = "other", "other" }), verify.Swapped},
		"an unknown key": {rewritten(f.Size, func(h *tablefile.Header) { h.KEKID = "gone" }), table.KeyMissing},
		"another size":   {rewritten(f.Size+1, func(*tablefile.Header) {}), table.Invalid},
		"metadata":       {testutil.Value(os.ReadFile(fixture.MetadataPath())), table.Invalid},
		"plaintext":      {append([]byte("PFA1"), make([]byte, f.Size-4)...), table.Plaintext},
		"none":           {nil, table.Missing},
	} {
		testutil.Must(t, os.RemoveAll(local))
		if test.stored != nil {
			testutil.Must(t, os.WriteFile(local, test.stored, 0o600))
		}
		r := check(t, fixture, verify.Options{})
		if !slices.Equal(findings(r), []string{string(test.want) + " statistics " + f.Path}) ||
			r.AuthenticatedStatistics != 1 || !strings.Contains(r.Findings[0].Advice, "compute them again") {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

func TestKeysWithoutTheirKeyIDAreNotLost(t *testing.T) {
	for name, properties := range map[string]object{"removed": {}, "changed": {"encryption.key-id": "other"}} {
		fixture := tabletest.Write(t, tabletest.Options{Snapshots: 2})
		data := ofKind(t, fixture, table.Data)[0]
		fixture.EditMetadata(t, func(m object) { m["properties"] = properties })
		testutil.Must(t, os.Truncate(fixture.Local(data.Path), 10))
		r := check(t, fixture, verify.Options{Name: "shop.o'rders"})
		want := []string{"cut data " + data.Path, "key-id-mismatch metadata " + fixture.MetadataPath()}
		const repair = `CALL CATALOG.system.encrypt_table(table => 'shop.o\'rders', key_id => 'master-1')`
		if !slices.Equal(findings(r), want) || r.AuthenticatedFiles != 5 ||
			!strings.HasSuffix(r.Findings[1].Advice, repair) {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

func TestATableWithoutKeysIsToldToEncrypt(t *testing.T) {
	fixture := tabletest.Write(t, tabletest.Options{})
	fixture.EditMetadata(t, func(m object) {
		for _, name := range []string{"properties", "encryption-keys", "snapshots", "snapshot-log", "refs"} {
			delete(m, name)
		}
		m["current-snapshot-id"] = nil
	})
	r := check(t, fixture, verify.Options{})
	if !slices.Equal(findings(r), []string{"plaintext metadata " + fixture.MetadataPath()}) ||
		!strings.Contains(r.Findings[0].Advice, "encrypt_table") {
		t.Errorf("got %+v", r)
	}
}

func TestASnapshotUnderAReplacedKEKIsNoted(t *testing.T) {
	// The second snapshot is under the older key, and all are newer than both keys.
	fixture := tabletest.Write(t, tabletest.Options{Snapshots: 3, KEKs: 2})
	const words = "an older one was used for 1 snapshot, such as 1002."
	if r := check(t, fixture, verify.Options{}); noted(r, words) {
		t.Errorf("without the property: got %+v", r)
	}
	fixture.EditMetadata(t, func(m object) { m["properties"].(object)["keyberg.rekeyed-at"] = "1" })
	if r := check(t, fixture, verify.Options{}); !noted(r, words) || r.Result != verify.Sound {
		t.Errorf("got %+v", r)
	}
	before := json.Number(strconv.FormatInt(fixture.Load(t).NewestKEK().Created-1, 10))
	fixture.EditMetadata(t, func(m object) { m["snapshots"].([]any)[1].(object)["timestamp-ms"] = before })
	if r := check(t, fixture, verify.Options{}); noted(r, "an older one") {
		t.Errorf("for a snapshot from before the key: got %+v", r)
	}
}
