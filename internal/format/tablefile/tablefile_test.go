package tablefile_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/keyberg/keyberg/internal/base/secret"
	"github.com/keyberg/keyberg/internal/format/tablefile"
)

const (
	goldenKEK   = "a golden key 128"
	goldenKEKID = "Z29sZGVuLWtlay1pZC0wMQ=="
	goldenUUID  = "0b1f4c52-7a3e-4d0c-9a55-2f6f3c1d8e90"
)

// The Java catalog wrote these files.
var golden = map[string]tablefile.Header{
	"v1.metadata.json": {
		Kind: tablefile.Metadata, TableUUID: goldenUUID, KEKID: goldenKEKID,
		Properties: map[string]string{"encryption.key-id": "sales"},
		Keys: []tablefile.Key{{
			ID: goldenKEKID, Wrapped: "d3JhcHBlZCBnb2xkZW4ga2V5", EncryptedByID: "sales",
			Properties: map[string]string{"KEY_TIMESTAMP": "1798761600000"},
		}},
	},
	"v1.stats": {Kind: tablefile.Auxiliary, TableUUID: goldenUUID, KEKID: goldenKEKID, FileName: "v1.stats"},
}

func read(t testing.TB, name string) []byte {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func open(t testing.TB, stored []byte, key string) ([]byte, error) {
	t.Helper()
	kek, err := secret.GCM([]byte(key))
	if err != nil {
		t.Fatal(err)
	}
	file, err := tablefile.Parse(stored)
	if err != nil {
		return nil, err
	}
	return file.Open(kek)
}

func TestGoldenFilesOpen(t *testing.T) {
	for name, want := range golden {
		stored := read(t, name)
		content, err := open(t, stored, goldenKEK)
		if err != nil || !bytes.Equal(content, read(t, name+".plain")) {
			t.Errorf("%s: got %q and %v", name, content, err)
		}
		if _, err := open(t, stored, "another key, 128"); !errors.Is(err, tablefile.ErrChanged) {
			t.Errorf("%s under another key: got %v", name, err)
		}
		if tablefile.KindOf(stored[:tablefile.MagicSize]) != want.Kind || tablefile.KindOf(content) != "" {
			t.Errorf("%s is not told from its plaintext", name)
		}

		stream := bytes.NewReader(stored)
		header, err := tablefile.ReadHeader(iotest.OneByteReader(stream))
		if err != nil || !reflect.DeepEqual(*header, want) {
			t.Errorf("%s: got %+v and %v", name, header, err)
		}
		if want := 60 + 12 + len(content) + 16; stream.Len() != want {
			t.Errorf("%s: %d bytes are left after the header, not %d", name, stream.Len(), want)
		}
	}
}

func TestEveryChangeIsCaught(t *testing.T) {
	for name := range golden {
		stored := read(t, name)
		for at := range stored {
			for bit := range 8 {
				changed := bytes.Clone(stored)
				changed[at] ^= 1 << bit
				if _, err := open(t, changed, goldenKEK); err == nil {
					t.Errorf("%s opens with bit %d of byte %d changed", name, bit, at)
				}
			}
			_, err := open(t, stored[:at], goldenKEK)
			if !errors.Is(err, tablefile.ErrCut) && !errors.Is(err, tablefile.ErrChanged) {
				t.Errorf("%s cut at %d: got %v", name, at, err)
			}
		}
		if _, err := open(t, append(stored, 0), goldenKEK); !errors.Is(err, tablefile.ErrChanged) {
			t.Errorf("%s extended: got %v", name, err)
		}
	}
}

func TestBadHeaders(t *testing.T) {
	headed := func(magic, text string) string { return magic + "\x01\x00\x00\x00" + string(byte(len(text))) + text }
	const ids = `{"table-uuid": "u", "key-id": "k"`
	for stored, want := range map[string]string{
		"":                            "cut short",
		`{"format-version": 3}`:       "begins with neither",
		"KBRGMET\x02\x00\x00\x00\x00": "version 2",
		"KBRGMET\x01\x00\x10\x00\x01": "the limit is 1048576",
		"KBRGMET\x01\x00\x10\x00\x00": "cut short",

		headed("KBRGAUX", "[]"):                  "damaged",
		headed("KBRGAUX", "null"):                "no table-uuid",
		headed("KBRGAUX", `{"table-uuid": "u"}`): "no key-id",
		headed("KBRGAUX", ids+"}"):               "no file-name",
		headed("KBRGMET", ids+"}"):               "no encryption.key-id",

		headed("KBRGMET", ids+`, "properties": {"encryption.key-id": "m"}}`): "no encryption-keys",
	} {
		_, err := tablefile.ReadHeader(strings.NewReader(stored))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", stored, err, want)
		}
	}
	if _, err := tablefile.ReadHeader(iotest.ErrReader(io.ErrClosedPipe)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed read: got %v", err)
	}
}

func FuzzOpen(f *testing.F) {
	authentic := map[string]bool{}
	for name := range golden {
		f.Add(read(f, name))
		authentic[string(read(f, name))] = true
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		if _, err := open(t, stored, goldenKEK); (err == nil) != authentic[string(stored)] {
			t.Errorf("got %v", err)
		}
	})
}
