package tablecli_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/app/tablecli"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

func wantOutcome(t *testing.T, command string, table []string, want int, says ...string) {
	t.Helper()
	var out strings.Builder
	args := slices.Concat([]string{"keyberg-table"}, strings.Fields(command), table)
	status := tablecli.Run(t.Context(), args, cmdkit.Console{Stdin: strings.NewReader(""), Stdout: &out, Stderr: &out})
	lacks := func(words string) bool { return !strings.Contains(out.String(), words) }
	if status != want || slices.ContainsFunc(says, lacks) {
		t.Errorf("%s: got status %d, want %d and %q:\n%s", command, status, want, says, &out)
	}
}

func TestEveryCommandOpensEncryptedMetadata(t *testing.T) {
	fixture := tabletest.Golden(t)
	table := fixture.Args(t)
	wantOutcome(t, "read --format csv", table, 0, "1,ann", "2,bob")
	wantOutcome(t, "inspect", table, 0, "with encrypted metadata", "statistics: 2 encrypted")
	wantOutcome(t, "verify --orphans", table, 0, "authenticated 8 of 8 files", "Orphans: 0 in plaintext")

	testutil.Must(t, os.WriteFile(filepath.Join(fixture.Dir, "data/left.parquet"), []byte("PAR1"), 0o600))
	wantOutcome(t, "verify --orphans", table, 1, "plaintext: orphan "+fixture.Location+"/data/left.parquet")
	wantOutcome(t, "verify --orphans --json", table, 1, `"plaintext_files": 1`, `"metadata_encrypted": true`)

	down := append([]string{"--wait", "0"}, fixture.ArgsFor("unix://"+filepath.Join(t.TempDir(), "none"))...)
	wantOutcome(t, "verify", down, 3, "unchecked: metadata")

	stored := testutil.Value(os.ReadFile(fixture.MetadataPath()))
	_, plaintext := fixture.ReadMetadata(t)
	testutil.Must(t, os.WriteFile(fixture.MetadataPath(), stored[:len(stored)-1], 0o600))
	wantOutcome(t, "verify", table, 1, "changed: metadata")
	wantOutcome(t, "verify --shard 1/2", table, 3, "unchecked: metadata")

	testutil.Must(t, os.WriteFile(fixture.MetadataPath(), plaintext, 0o600))
	wantOutcome(t, "verify", table, 1, "plaintext: metadata", "unset it")
	wantOutcome(t, "read", table, 1, "though it has the property keyberg.encrypt-metadata")
	wantOutcome(t, "inspect", table, 1, "though it has the property keyberg.encrypt-metadata")
}

func TestVerifyDoesNotAnswerFromTheCache(t *testing.T) {
	daemon := tabletest.Daemon(t)
	table := tabletest.Golden(t).ArgsFor(daemon.Addresses[0])
	for _, command := range []string{"inspect", "verify", "inspect"} {
		wantOutcome(t, command, table, 0)
	}
	var cached []bool
	for _, line := range daemon.Audit() {
		cached = append(cached, line.Cached)
	}
	if !slices.Equal(cached, []bool{false, false, true}) {
		t.Errorf("the unwraps were cached: %v", cached)
	}
}
