package tabletest

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/puffin"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// writeUpserts leaves the table as it is once its manifests are merged and its old snapshots have expired.
func (w *writer) writeUpserts() {
	var data, deletes []iceberg.DataFile
	for range w.Options.Files {
		data = append(data, w.dataFile())
	}
	replaced := len(data) - 1
	if w.Upserts == table.DeletionVector {
		deletes = w.deletionVectors(replaced)
	} else {
		for n := range replaced {
			deletes = append(deletes, w.deleteFile(n))
		}
	}
	w.sequence = int64(len(data))
	w.commit("overwrite",
		w.manifest(iceberg.ManifestContentData, data), w.manifest(iceberg.ManifestContentDeletes, deletes))
}

// deleteFile deletes all rows of a data file. Its entry does not say which file that is.
func (w *writer) deleteFile(n int) iceberg.DataFile {
	key := newFileKey()
	store := func(content iceberg.ManifestEntryContent, b *array.RecordBuilder) *iceberg.DataFileBuilder {
		stored := w.encode(b.NewRecordBatch(), key.encryption())
		path := w.store(fmt.Sprintf("data/%05d-deletes.parquet", n), stored)
		return w.entry(content, path, iceberg.ParquetFile, int64(w.Rows), key, stored)
	}
	if w.Upserts == table.PositionDeletes {
		b := w.builder(iceberg.PositionalDeleteSchema)
		for position := range w.Rows {
			b.Field(0).(*array.StringBuilder).Append(w.dataPaths[n])
			b.Field(1).(*array.Int64Builder).Append(int64(position))
		}
		return store(iceberg.EntryContentPosDeletes, b).Build()
	}
	id := schema.Field(0)
	b := w.builder(iceberg.NewSchema(0, id))
	for position := range w.Rows {
		b.Field(0).(*array.Int64Builder).Append(int64(n*w.Rows + position))
	}
	return store(iceberg.EntryContentEqDeletes, b).EqualityFieldIDs([]int{id.ID}).Build()
}

// deletionVectors writes one Puffin file, with a vector for each of the first data files.
func (w *writer) deletionVectors(count int) (entries []iceberg.DataFile) {
	var plaintext bytes.Buffer
	out, err := puffin.NewWriter(&plaintext)
	testutil.Must(w.t, err)
	blobs := make([]puffin.BlobMetadata, count)
	deleted := make([]int64, count)
	for n := range count {
		positions := dv.NewRoaringPositionBitmap()
		for position := range w.Rows {
			if w.deleted(int64(n*w.Rows + position)) {
				positions.Set(uint64(position))
			}
		}
		deleted[n] = positions.Cardinality()
		vector, err := dv.SerializeDV(positions)
		testutil.Must(w.t, err)
		blobs[n], err = out.AddBlob(puffin.BlobMetadataInput{
			Type: puffin.BlobTypeDeletionVector, SnapshotID: -1, SequenceNumber: -1, Fields: []int32{},
			Properties: map[string]string{
				"referenced-data-file": w.dataPaths[n], "cardinality": strconv.FormatInt(deleted[n], 10),
			},
		}, vector)
		testutil.Must(w.t, err)
	}
	testutil.Must(w.t, out.Finish())
	key := newFileKey()
	stored := key.Seal(plaintext.Bytes())
	path := w.store("data/deletes.puffin", stored)
	for n, blob := range blobs {
		entry := w.entry(iceberg.EntryContentPosDeletes, path, iceberg.PuffinFile, deleted[n], key, stored)
		entry.ReferencedDataFile(w.dataPaths[n]).ContentOffset(blob.Offset).ContentSizeInBytes(blob.Length)
		entries = append(entries, entry.Build())
	}
	return entries
}
