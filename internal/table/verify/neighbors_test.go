package verify

import (
	"bufio"
	"encoding/json"
	"strings"
	"testing"
)

func FuzzUUIDIn(f *testing.F) {
	for _, seed := range []string{`{"a": [{"table-uuid": 1}], "table-uuid": "u"}`, "\x1f\x8b", "KBRGMET\x01", "{"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stored string) {
		uuid := uuidIn(bufio.NewReader(strings.NewReader(stored)))
		var members map[string]any
		if json.Unmarshal([]byte(stored), &members) != nil {
			return
		}
		// Of repeated members the first counts here, and the last there.
		if want, _ := members["table-uuid"].(string); uuid != want && strings.Count(stored, ":") == len(members) {
			t.Errorf("got %q, want %q", uuid, want)
		}
	})
}
