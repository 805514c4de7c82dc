//go:build spark

package spark

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

const (
	columns = "id BIGINT, amount BIGINT, item STRING"

	// sums needs every value of every column.
	sums = "SELECT count(*), sum(id), sum(amount), sum(octet_length(item)) FROM "

	// marker begins every item.
	marker = "TOP-SECRET-"

	// These scatter the amounts, cheaply, so that the rows do not compress to nothing.
	factor, modulus = 2654435761, 4294967291
)

// A dataset is made-up rows.
type dataset struct {
	query string // makes the rows, in a task for each slot
	sums  string // the right answer to the query sums
	// millions counts the rows.
	millions float64
}

func newDataset(rows int) dataset {
	var ids, amounts, lengths int64
	for id := range int64(rows) {
		amount := id * factor % modulus
		ids, amounts, lengths = ids+id, amounts+amount, lengths+int64(len(marker)+len(strconv.FormatInt(amount, 10)))
	}
	return dataset{
		query: fmt.Sprintf(
			"SELECT id, amount, concat('%s', amount) AS item FROM (SELECT id, "+
				"id * %d %% %d AS amount FROM range(0, %d, 1, %d))",
			marker,
			factor,
			modulus,
			rows,
			slots,
		),
		sums:     fmt.Sprintf("%d,%d,%d,%d", rows, ids, amounts, lengths),
		millions: float64(rows) / 1e6,
	}
}

func (d dataset) check(got string) error {
	if got != d.sums {
		return fmt.Errorf("the count and sums are %s, want %s", got, d.sums)
	}
	return nil
}

// checkFiles wants at least so many files to match pattern, and each to begin
// with magic. If they should be encrypted, none may show the marker.
func checkFiles(pattern string, atLeast int, magic string, encrypted bool) error {
	paths, _ := filepath.Glob(pattern)
	if len(paths) < atLeast {
		return fmt.Errorf("%d files match %s, want %d", len(paths), pattern, atLeast)
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		switch {
		case err != nil:
			return err
		case !bytes.HasPrefix(content, []byte(magic)):
			return fmt.Errorf("%s does not begin with %q", path, magic)
		case encrypted && bytes.Contains(content, []byte(marker)):
			return fmt.Errorf("%s shows plaintext", path)
		}
	}
	return nil
}
