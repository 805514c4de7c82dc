package tabletest

import (
	"bytes"
	"embed"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/keyberg/keyberg/internal/format/tablefile"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

//go:embed all:testdata/warehouse
var warehouse embed.FS

// Golden returns a copy of a table that the Java catalog wrote, as the Hadoop catalog's shop.cards. Its
// metadata.json and both kinds of statistics are encrypted. Its two appends are the rows 1 ann and 2 bob.
func Golden(t testutil.TB) Fixture {
	t.Helper()
	f := Fixture{
		Dir: filepath.Join(t.TempDir(), "table"), Location: "file:/tmp/warehouse/shop/cards",
		Metadata: "metadata/v4.metadata.json", Snapshots: []int64{8301517699128253007, 683576366464441289},
	}
	testutil.Must(t, os.CopyFS(f.Dir, testutil.Value(fs.Sub(warehouse, "testdata/warehouse/shop/cards"))))
	return f
}

// An Object is one of JSON.
type Object = map[string]any

// EditMetadata changes the content of the table's metadata.json in place. An encrypted one stays so, with
// the header that it had.
func (f Fixture) EditMetadata(t testutil.TB, edit func(Object)) {
	t.Helper()
	header, content := f.ReadMetadata(t)
	var metadata Object
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	testutil.Must(t, decoder.Decode(&metadata))
	edit(metadata)
	content = testutil.Value(json.Marshal(metadata))
	if header != nil {
		content = Encrypt(t, *header, header.Keys[0], content)
	}
	testutil.Must(t, os.WriteFile(f.MetadataPath(), content, 0o600))
}

// ReadMetadata returns the plaintext of the table's metadata.json, and its header if it is encrypted.
func (f Fixture) ReadMetadata(t testutil.TB) (*tablefile.Header, []byte) {
	t.Helper()
	stored := testutil.Value(os.ReadFile(f.MetadataPath()))
	if tablefile.KindOf(stored) == "" {
		return nil, stored
	}
	file := testutil.Value(tablefile.Parse(stored))
	return file.Header, testutil.Value(file.Open(gcm(unwrapKEK(t, file.Keys[0]))))
}

// Encrypt returns what the Java catalog would store, but with any header.
func Encrypt(t testutil.TB, header tablefile.Header, kek tablefile.Key, content []byte) []byte {
	t.Helper()
	text := testutil.Value(json.Marshal(header))
	stored := binary.BigEndian.AppendUint32([]byte(header.Kind+"\x01"), uint32(len(text)))
	stored = append(stored, text...)
	fileKey := testutil.Random(32)
	stored = slices.Concat(stored, gcm(unwrapKEK(t, kek)).Seal(nil, nil, fileKey, stored))
	return slices.Concat(stored, gcm(fileKey).Seal(nil, nil, content, stored))
}

func unwrapKEK(t testutil.TB, kek tablefile.Key) []byte {
	return testutil.Value(Unwrap(t.Context(), KeyID, testutil.Value(base64.StdEncoding.DecodeString(kek.Wrapped))))
}

// Statistics returns the table's statistics files, and then its partition statistics.
func (f Fixture) Statistics(t testutil.TB) (files []table.File) {
	t.Helper()
	loaded := f.Load(t)
	for s := range loaded.Statistics() {
		files = append(files, table.File{Kind: table.Statistics, Path: s.StatisticsPath, Size: s.FileSizeInBytes})
	}
	for s := range loaded.PartitionStatistics() {
		files = append(files, table.File{Kind: table.Statistics, Path: s.StatisticsPath, Size: s.FileSizeInBytes})
	}
	return files
}
