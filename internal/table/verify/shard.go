package verify

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/keyberg/keyberg/internal/table"
)

// A Shard is one of Count parts of a table's files. The zero value is all of them.
type Shard struct{ Index, Count uint64 }

// ParseShard reads I/N.
func ParseShard(text string) (Shard, error) {
	i, n, _ := strings.Cut(text, "/")
	index, indexErr := strconv.ParseUint(i, 10, 64)
	count, countErr := strconv.ParseUint(n, 10, 64)
	if indexErr != nil || countErr != nil || index >= count {
		return Shard{}, errors.New("write it as I/N, with I from 0 to N-1, as in 0/4")
	}
	return Shard{index, count}, nil
}

func (s Shard) String() string {
	if s.Count == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d", s.Index, s.Count)
}

func (s Shard) has(path string) bool { return s.Count <= 1 || table.ShareOf(path, s.Count) == s.Index }
