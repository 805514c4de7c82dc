package state

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/gate/holders"
)

// This file has the file's format: a header, and then a line with a checksum for each fact.

const magic = "keyberg-index-state "

var header = magic + strconv.Itoa(formatVersion) + "\n"

var errDamaged = errors.New("is damaged")

// A span is the place of one line.
type span struct{ offset, length int64 }

// An entry is a fact without its document.
type entry struct {
	holders.Fact
	span
}

func formatLine(text []byte) []byte {
	return fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(text), text)
}

func lineText(line []byte) (text []byte, ok bool) {
	_, text, _ = bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
	return text, bytes.Equal(line, formatLine(text))
}

func parseLine(line []byte) (holders.Fact, error) {
	text, ok := lineText(line)
	if !ok {
		return holders.Fact{}, errors.New("its checksum does not match")
	}
	return decode(text)
}

// readJournal returns the facts in force, in the order of the file, and where the last whole line ends.
func readJournal(r io.Reader) (entries []entry, end int64, err error) {
	lines := bufio.NewReader(r)
	if err := readHeader(lines); err != nil {
		return nil, 0, err
	}
	end = int64(len(header))
	live := map[id]entry{}
	for number := 2; ; number++ {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			if hasWrongEnd(line) {
				return nil, 0, fmt.Errorf("line %d %w: it does not end in a newline", number, errDamaged)
			}
			// What is left is a write that a crash cut short, and that was never acknowledged.
			byOffset := func(a, b entry) int { return cmp.Compare(a.offset, b.offset) }
			return slices.SortedFunc(maps.Values(live), byOffset), end, nil
		} else if err != nil {
			return nil, 0, err
		}
		fact, err := parseLine(line)
		if err != nil {
			return nil, 0, fmt.Errorf("line %d %w: %w", number, errDamaged, err)
		}
		fact.Document = nil
		if fact.Deleted {
			delete(live, idOf(fact))
		} else {
			live[idOf(fact)] = entry{fact, span{end, int64(len(line))}}
		}
		end += int64(len(line))
	}
}

// hasWrongEnd reports whether a line is whole but for its newline, in whose place it has a byte that
// no crash leaves.
func hasWrongEnd(line []byte) bool {
	last := len(line) - 1
	if last < 0 || line[last] == 0 {
		return false
	}
	_, ok := lineText(append(slices.Clone(line[:last]), '\n'))
	return ok
}

func readHeader(lines *bufio.Reader) error {
	line, err := lines.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return err
	}
	version, isOurs := strings.CutPrefix(string(line), magic)
	switch {
	case string(line) == header:
		return nil
	case isOurs && err == nil:
		return otherVersion(fault.Quote(strings.TrimSuffix(version, "\n")))
	}
	return fmt.Errorf("it is another kind of file, or its first line %w", errDamaged)
}
