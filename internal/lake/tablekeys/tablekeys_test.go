package tablekeys_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/keyberg/keyberg/internal/lake/tablekeys"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const (
	golden = "../../format/tablefile/testdata/v1.metadata.json"

	kek = `{"key-id": "k", "encrypted-key-metadata": "YmxvYg==", "encrypted-by-id": "sales",
		"properties": {"KEY_TIMESTAMP": "1"}}`
	listKey = `{"key-id": "l", "encrypted-key-metadata": "eA==", "encrypted-by-id": "k"}`
	whole   = `"schemas": [{"fields": [{"name": "key-id"}]}], "refs": {"main": {"snapshot-id": 1e999}},
		"encryption-keys": [` + listKey + `,` + kek + `], "properties": {"a": "b", "encryption.key-id": "sales"},
		"snapshots": [{"summary": {"key-id": "x"}}, {"key-id": "l"}, {"key-id": null}]`
)

var keks = []tablekeys.KEK{{ID: "k", KeyID: "sales", Wrapped: []byte("blob")}}

func table(members string) string {
	return `{"format-version": 3, "table-uuid": "u", ` + members + "}\n"
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func TestRead(t *testing.T) {
	all := tablekeys.Keys{UUID: "u", KeyID: "sales", KEKs: keks, EncryptedSnapshots: 1, PlaintextSnapshots: 2}
	for name, test := range map[string]struct {
		text string
		want tablekeys.Keys
	}{
		"plain":                {table(whole), all},
		"gzip":                 {zipped(table(whole)), all},
		"byte order mark":      {"\ufeff" + table(whole), all},
		"version 1":            {`{"format-version": 1, "properties": null}`, tablekeys.Keys{}},
		"names in other cases": {table(whole + `, "Encryption-Keys": [], "PROPERTIES": {}`), all},
		"key id lost":          {table(`"encryption-keys": [` + kek + `]`), tablekeys.Keys{UUID: "u", KEKs: keks}},
		"KEK lost": {
			table(`"encryption-keys": [` + listKey + `]`), tablekeys.Keys{UUID: "u", MissingKEK: true},
		},
		"all keys lost": {
			table(`"snapshots": [{"key-id": "l"}]`), tablekeys.Keys{UUID: "u", MissingKEK: true, EncryptedSnapshots: 1},
		},
		"a list longer than any value may be": {
			table(`"snapshot-log": [` + strings.Repeat(`"`+strings.Repeat("x", 1<<20)+`",`, 40) + `0], ` + whole), all,
		},
	} {
		got, err := tablekeys.Read(strings.NewReader(test.text))
		if err != nil || !reflect.DeepEqual(*got, test.want) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, test.want)
		}
	}
}

func TestTheHeaderOfAnEncryptedFileAgreesWithItsContent(t *testing.T) {
	got, err := tablekeys.Read(bytes.NewReader(testutil.Value(os.ReadFile(golden))))
	testutil.Must(t, err)
	want, err := tablekeys.Read(bytes.NewReader(testutil.Value(os.ReadFile(golden + ".plain"))))
	testutil.Must(t, err)
	want.MetadataEncrypted = true
	want.EncryptedSnapshots, want.PlaintextSnapshots = 0, 0
	if len(got.KEKs) == 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestRefusals(t *testing.T) {
	withKey := func(key string) string { return table(`"encryption-keys": [` + key + `]`) }
	badSum := []byte(zipped(table(whole)))
	badSum[len(badSum)-5]++
	for name, test := range map[string]struct{ text, want string }{
		"empty":           {"", "no table's metadata.json"},
		"null":            {"null", "no table's metadata.json"},
		"no JSON":         {`{"format-version": 1} x`, "no table's metadata.json"},
		"no uuid":         {`{"format-version": 2}`, "no table's metadata.json"},
		"newer":           {`{"format-version": 4, "table-uuid": "u"}`, "format version 4"},
		"two documents":   {table(whole) + "{}", "text follows"},
		"keys twice":      {table(whole + `, "encryption-keys": []`), "encryption-keys twice"},
		"keys in no list": {table(`"encryption-keys": {}`), "expected ["},
		"empty KEK":       {withKey(strings.Replace(kek, "YmxvYg==", "", 1)), `"k" is damaged`},
		"bad base64":      {withKey(strings.Replace(kek, "YmxvYg==", "Y!", 1)), `"k" is damaged`},
		"no master key":   {withKey(strings.Replace(kek, "sales", "", 1)), `"k" is damaged`},
		"too many KEKs":   {withKey(strings.Repeat(kek+",", 1000) + kek), "more than 1000"},
		"a huge value":    {zipped(table(`"x": "` + strings.Repeat("x", 33<<20) + `"`)), "one value"},
		"bad gzip sum":    {string(badSum), "checksum"},
		"cut header":      {"KBRGMET\x01\x00\x00\x01\x00{", "cut short"},
	} {
		if _, err := tablekeys.Read(strings.NewReader(test.text)); err == nil ||
			!strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func TestNoPartPassesForTheWhole(t *testing.T) {
	text := strings.TrimSpace(table(whole))
	broken := errors.New("the connection broke")
	for n := range len(text) {
		if keys, err := tablekeys.Read(strings.NewReader(text[:n])); err == nil {
			t.Fatalf("the first %d bytes gave %+v", n, keys)
		}
		_, err := tablekeys.Read(io.MultiReader(strings.NewReader(text[:n]), iotest.ErrReader(broken)))
		if !errors.Is(err, broken) {
			t.Fatalf("a failure after %d bytes gave %v", n, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(table(whole)))
	f.Add([]byte(zipped(table(whole))))
	f.Add(testutil.Value(os.ReadFile(golden)))
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, err := tablekeys.Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		for _, kek := range keys.KEKs {
			if len(kek.Wrapped) == 0 || kek.KeyID == "" {
				t.Errorf("accepted %+v", kek)
			}
		}
		again, err := tablekeys.Read(iotest.OneByteReader(bytes.NewReader(data)))
		if err != nil || !reflect.DeepEqual(keys, again) {
			t.Errorf("got %+v, and byte by byte %+v, %v", keys, again, err)
		}
	})
}
