package tablecli_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/app/tablecli"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
)

func TestReadFlags(t *testing.T) {
	where := tabletest.Write(t, tabletest.Options{Snapshots: 2, Rows: 1}).Args(t)
	for _, c := range []struct {
		flags, stdout, stderr string
		status                int
	}{
		{"", "id  name\n 0  row-0\n 1  row-1\n", "", 0},
		{"--format csv --csv-safe --columns name,id --limit 1", "name,id\nrow-0,0\n", "", 0},
		{"--format jsonl --snapshot 1001", `{"id":0,"name":"row-0"}` + "\n", "", 0},
		{"--format csv --columns id --as-of 2999-01-01", "id\n0\n1\n", "", 0},
		{"--as-of 2001-01-01T00:00:00+02:00", "", "no snapshot as old as 2000-12-31T22:00:00Z", 1},
		{"--columns nope", "", `the columns are ["id" "name"]`, 1},
		{"--as-of yesterday", "", "with its zone", 2},
		{"--as-of 2999-01-01 --snapshot main", "", "not both", 2},
		{"--format xml", "", "table, jsonl, csv or arrow", 2},
		{"--limit -1", "", "0 or more", 2},
		{"--csv-safe", "", "needs --format csv", 2},
	} {
		var stdout, stderr strings.Builder
		status := tablecli.Run(
			t.Context(),
			slices.Concat([]string{"keyberg-table", "read"}, strings.Fields(c.flags), where),
			cmdkit.Console{Stdout: &stdout, Stderr: &stderr},
		)
		if status != c.status || stdout.String() != c.stdout || !strings.Contains(stderr.String(), c.stderr) ||
			(c.stderr == "") != (stderr.Len() == 0) {
			t.Errorf("%s: got status %d, output %q and error %q", c.flags, status, &stdout, &stderr)
		}
	}
}

func TestReadIntoAClosedPipeOnlyWarnsOfPlaintext(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	status := tablecli.Run(
		t.Context(),
		append([]string{"keyberg-table", "read"}, tabletest.Shared(t, "leaky").Args(t)...),
		cmdkit.Console{Stdout: w, Stderr: &stderr},
	)
	if said := stderr.String(); status != 0 || strings.Count(said, "\n") != 1 ||
		!strings.Contains(said, "nothing authenticates it") {
		t.Errorf("got status %d and %q", status, said)
	}
}

func TestReadErrorsAdviseAndCannotSteerATerminal(t *testing.T) {
	f := tabletest.Write(t, tabletest.Options{Rows: 1})
	where, list := f.Args(t), f.Files(t)[0].Path
	metadata, err := os.ReadFile(f.MetadataPath())
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		list + ".gone":               "give --relocate",
		`other://x/\u001b[2J\nsound`: "only local files",
	} {
		if err := os.WriteFile(
			f.MetadataPath(),
			[]byte(strings.ReplaceAll(string(metadata), list, path)),
			0o600,
		); err != nil {
			t.Fatal(err)
		}
		var stdout, stderr strings.Builder
		status := tablecli.Run(
			t.Context(),
			append([]string{"keyberg-table", "read"}, where...),
			cmdkit.Console{Stdout: &stdout, Stderr: &stderr},
		)
		if said := strings.TrimSuffix(
			stderr.String(),
			"\n",
		); status != 1 || !strings.Contains(said, want) ||
			strings.ContainsAny(said, "\x1b\n") {
			t.Errorf("got status %d and %q", status, said)
		}
	}
}
