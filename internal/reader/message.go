package reader

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/keyberg/keyberg/internal/table/rows"
)

// maxMessage is what a gRPC client takes by default, less room for the fields of FlightData.
const maxMessage = 4<<20 - 1<<10

// fitted returns a batch's rows as batches that each fit a message. A larger row comes alone.
func fitted(batch arrow.RecordBatch) (all []arrow.RecordBatch, _ error) {
	size, err := messageSize(batch)
	if err != nil {
		return nil, err
	}
	if size <= maxMessage || batch.NumRows() <= 1 {
		return []arrow.RecordBatch{batch}, nil
	}
	// Rows of even size would fill half a message. They may be uneven, so each piece is measured too.
	count := batch.NumRows()
	perPiece := max(1, count*(maxMessage/2)/int64(size))
	piece := rows.NewBuilder(batch.Schema())
	for chosen := range slices.Chunk(rows.Range(nil, 0, int(count)), int(perPiece)) {
		if err := piece.Append(batch.Columns(), chosen, nil); err != nil {
			return nil, err
		}
		smaller, err := fitted(piece.Finish())
		if err != nil {
			return nil, err
		}
		all = append(all, smaller...)
	}
	return all, nil
}

func messageSize(batch arrow.RecordBatch) (int, error) {
	payload, err := ipc.GetRecordBatchPayload(batch)
	if err != nil {
		return 0, err
	}
	defer payload.Release()
	var size byteCounter
	_, err = payload.WritePayload(&size)
	return int(size), err
}

type byteCounter int

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}
