package table_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/format/tablefile"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

func loadError(t *testing.T, fixture tabletest.Fixture) error {
	_, err := table.Load(t.Context(), fixture.Storage(t), fixture.MetadataPath(), tabletest.Unwrap)
	return err
}

func TestEncryptedMetadataOpensWithOneUnwrapAndHasTheHashOfItsPlaintext(t *testing.T) {
	fixture := tabletest.Golden(t)
	header, content := fixture.ReadMetadata(t)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write(content)
	testutil.Must(t, errors.Join(err, w.Close()))
	for name, stored := range map[string][]byte{
		"as Java wrote it": testutil.Value(os.ReadFile(fixture.MetadataPath())),
		"compressed":       tabletest.Encrypt(t, *header, header.Keys[0], zipped.Bytes()),
	} {
		testutil.Must(t, os.WriteFile(fixture.MetadataPath(), stored, 0o600))
		hash := sha256.Sum256(content)
		fetched, err := table.Fetch(t.Context(), fixture.Storage(t), fixture.MetadataPath(), hash[:])
		testutil.Must(t, err)
		calls := 0
		loaded, err := fetched.Open(t.Context(), func(ctx context.Context, id string, wrapped []byte) ([]byte, error) {
			calls++
			return tabletest.Unwrap(ctx, id, wrapped)
		})
		testutil.Must(t, err)
		testutil.Must(t, loaded.CheckRecorded(hash[:], tabletest.KeyID))
		_, err = loaded.ManifestList(t.Context(), loaded.CurrentSnapshot())
		if err != nil || calls != 1 || fetched.KeyID != tabletest.KeyID || loaded.MetadataKEK != header.KEKID {
			t.Errorf("%s: got %v after %d unwraps under %q", name, err, calls, fetched.KeyID)
		}
	}
}

func TestNoChangedOrCutMetadataOpens(t *testing.T) {
	fixture := tabletest.Golden(t)
	fixture.Metadata = "metadata/v1.metadata.json"
	stored := testutil.Value(os.ReadFile(fixture.MetadataPath()))
	storage := fixture.Storage(t)
	for at := range stored {
		changed := bytes.Clone(stored)
		changed[at] ^= 1
		for _, damaged := range [][]byte{changed, stored[:at]} {
			testutil.Must(t, os.WriteFile(fixture.MetadataPath(), damaged, 0o600))
			_, err := table.Load(t.Context(), storage, fixture.MetadataPath(), tabletest.Unwrap)
			// Without the magic and the version, it is not known what the file should be.
			if _, isFault := errors.AsType[*table.Fault](err); err == nil || !isFault && at > tablefile.MagicSize {
				t.Fatalf("damaged at %d: got %v", at, err)
			}
		}
	}
}

func TestTheHeaderMustAgreeWithTheContent(t *testing.T) {
	kek := func(metadata object) object { return metadata["encryption-keys"].([]any)[0].(object) }
	for want, edit := range map[string]func(object){
		"table-uuid":        func(m object) { m["table-uuid"] = "7a1d9c40-5b1e-4f0a-9d52-3c6e8b2f4a11" },
		"encryption.key-id": func(m object) { m["properties"].(object)["encryption.key-id"] = "other" },
		`the key "Z3y`:      func(m object) { kek(m)[blob] = "AAAA" },
		`the key "hidden"`:  func(m object) { kek(m)["key-id"] = "hidden" },
	} {
		fixture := tabletest.Golden(t)
		fixture.EditMetadata(t, edit)
		if fault := wantFault(t, loadError(t, fixture), table.Invalid); !strings.Contains(fault.Detail, want) {
			t.Errorf("got %v, want %q", fault, want)
		}
	}
}

func TestMetadataOfAnotherKindIsRefused(t *testing.T) {
	fixture := tabletest.Golden(t)
	statistics := testutil.Value(os.ReadFile(fixture.Local(fixture.Statistics(t)[0].Path)))
	_, plaintext := fixture.ReadMetadata(t)
	for problem, stored := range map[table.Problem][]byte{table.Plaintext: plaintext, table.Invalid: statistics} {
		testutil.Must(t, os.WriteFile(fixture.MetadataPath(), stored, 0o600))
		if fault := wantFault(t, loadError(t, fixture), problem); fault.Kind != table.MetadataFile {
			t.Errorf("got %v", fault)
		}
	}
}
