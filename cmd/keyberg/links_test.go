package main

import (
	"os/exec"
	"strings"
	"testing"
)

// The daemon holds keys, so the parsers of tables stay in keyberg-table. Thrift is there for Hive's metastore.
func TestLinksNoTableLibrary(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(out), "/internal/app/daemon\n") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for _, name := range strings.Fields(string(out)) {
		for _, banned := range []string{
			"/apache/arrow", "/apache/iceberg", "/avro", "/keyberg/internal/table",
		} {
			if strings.Contains(name, banned) {
				t.Errorf("keyberg links %s", name)
			}
		}
	}
}
