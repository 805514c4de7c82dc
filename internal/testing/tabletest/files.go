package tabletest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/iceberg-go"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/keyberg/keyberg/internal/format/ags1"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// A FileKey encrypts one file, without the code that is under test.
type FileKey struct{ Key, AADPrefix []byte }

func newFileKey() FileKey { return FileKey{random(), random()} }

// Metadata returns the key metadata of a file that is stored in so many bytes.
func (k FileKey) Metadata(length int) []byte {
	const version, present = 1, 2
	b := append(binary.AppendVarint([]byte{version}, int64(len(k.Key))), k.Key...)
	b = append(binary.AppendVarint(append(b, present), int64(len(k.AADPrefix))), k.AADPrefix...)
	return binary.AppendVarint(append(b, present), int64(length))
}

// Seal returns an AES GCM Stream.
func (k FileKey) Seal(plaintext []byte) []byte {
	stream := []byte(ags1.Header)
	aead := gcm(k.Key)
	for i := uint32(0); i == 0 || len(plaintext) > 0; i++ {
		n := min(len(plaintext), ags1.BlockSize)
		stream = aead.Seal(stream, nil, plaintext[:n], binary.LittleEndian.AppendUint32(slices.Clip(k.AADPrefix), i))
		plaintext = plaintext[n:]
	}
	return stream
}

func (k FileKey) encryption() parquet.WriterProperty {
	return parquet.WithEncryptionProperties(parquet.NewFileEncryptionProperties(string(k.Key),
		parquet.WithAadPrefix(string(k.AADPrefix)), parquet.DisableAadPrefixStorage()))
}

func (w *writer) dataFile() iceberg.DataFile {
	n := len(w.dataPaths)
	key := newFileKey()
	var stored []byte
	format := iceberg.ParquetFile
	extension := w.Formats[n%len(w.Formats)]
	switch extension {
	case table.Parquet:
		stored = w.parquet(key, w.nextRows())
	case table.Avro:
		format = iceberg.AvroFile
		stored = key.Seal(w.avro(w.nextRows()))
	default:
		w.t.Fatalf("a data file cannot have the format %q", extension)
	}
	w.dataPaths = append(w.dataPaths, w.store(fmt.Sprintf("data/%05d.%s", n, extension), stored))
	return w.entry(iceberg.EntryContentData, w.dataPaths[n], format, int64(w.Rows), key, stored).Build()
}

func (w *writer) entry(content iceberg.ManifestEntryContent, path string, format iceberg.FileFormat, rows int64,
	key FileKey, stored []byte) *iceberg.DataFileBuilder {
	entry, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, content, path, format, nil, nil, nil, rows,
		int64(len(stored)))
	testutil.Must(w.t, err)
	return entry.KeyMetadata(key.Metadata(len(stored)))
}

const avroSchema = `{"type":"record","name":"table","fields":[` +
	`{"name":"id","type":"long","field-id":1},{"name":"name","type":"string","field-id":2}]}`

func (w *writer) avro(rows []row) []byte {
	var plaintext bytes.Buffer
	out, err := ocf.NewWriter(&plaintext, avro.MustParse(avroSchema), ocf.WithSchema(avroSchema))
	testutil.Must(w.t, err)
	for i := range rows {
		testutil.Must(w.t, out.Encode(&rows[i]))
	}
	testutil.Must(w.t, out.Close())
	return plaintext.Bytes()
}
