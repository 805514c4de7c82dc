package output

import (
	"bufio"
	"bytes"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// A csvFile does its own quoting: encoding/csv cannot tell NULL from the empty string.
type csvFile struct {
	w      *bufio.Writer
	schema *arrow.Schema
	safe   bool
	begun  bool
}

func (c *csvFile) begin() error {
	if c.begun {
		return nil
	}
	c.begun = true
	var line []byte
	for i, field := range c.schema.Fields() {
		line = c.appendCell(comma(line, i), []byte(field.Name), false)
	}
	_, err := c.w.Write(append(line, '\n'))
	return err
}

func (c *csvFile) write(batch arrow.RecordBatch) error {
	if err := c.begin(); err != nil {
		return err
	}
	var line, cell []byte
	for row := range int(batch.NumRows()) {
		line = line[:0]
		for i, values := range batch.Columns() {
			if line = comma(line, i); !isNull(values, row) {
				cell = appendText(cell[:0], values, row)
				line = c.appendCell(line, cell, isNumber(values.DataType()) && string(cell) != "-Infinity")
			}
		}
		line = append(line, '\n')
		if _, err := c.w.Write(line); err != nil {
			return err
		}
	}
	return nil
}

func (c *csvFile) end(whole bool) error {
	if !whole {
		return nil
	}
	return c.begin()
}

func (c *csvFile) appendCell(line, cell []byte, number bool) []byte {
	formula := c.safe && !number && len(cell) > 0 && strings.IndexByte("=+-@\t\r", cell[0]) >= 0
	// Some spreadsheets begin a new cell at a semicolon or a tab.
	if len(cell) > 0 && !formula && !bytes.ContainsAny(cell, ",\"\r\n;\t") {
		return append(line, cell...)
	}
	line = append(line, '"')
	if formula {
		line = append(line, '\'')
	}
	return append(append(line, bytes.ReplaceAll(cell, []byte(`"`), []byte(`""`))...), '"')
}
