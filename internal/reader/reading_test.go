package reader_test

import (
	"crypto/md5"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/app/tablecli"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// ordinaryTable returns a table of the shared folder "reading".
func ordinaryTable(t *testing.T, name string) tabletest.Fixture {
	f := tabletest.Fixture{
		Dir:      filepath.Join(testutil.SharedData(t, "reading"), name),
		Location: "/warehouse/" + name, Metadata: "v1.metadata.json",
	}
	if found := testutil.Value(filepath.Glob(filepath.Join(f.Dir, "metadata", "*.metadata.json"))); len(found) > 0 {
		f.Metadata = filepath.Join("metadata", filepath.Base(found[0]))
	}
	if commits, isUpserts := strings.CutPrefix(name, "upserts-"); isUpserts {
		f = f.Copy(t)
		for i := range testutil.Value(strconv.Atoi(commits)) {
			for _, kind := range []string{"f", "d"} {
				link := filepath.Join(f.Dir, fmt.Sprint(kind, i))
				testutil.Must(t, os.Link(filepath.Join(f.Dir, "data.parquet"), link))
			}
		}
	}
	return f
}

// runTableCommand returns the lines of a command that succeeds, and how many bytes it has allocated.
func runTableCommand(t *testing.T, args ...string) (lines []string, allocated uint64) {
	t.Helper()
	var stdout, stderr strings.Builder
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	console := cmdkit.Console{Stdout: &stdout, Stderr: &stderr}
	status := tablecli.Run(t.Context(), append([]string{"keyberg-table"}, args...), console)
	runtime.ReadMemStats(&after)
	if status != 0 {
		t.Fatalf("%s: got status %d, output %.200q and error %q", args[0], status, &stdout, &stderr)
	}
	return strings.Split(strings.TrimSpace(stdout.String()), "\n"), after.TotalAlloc - before.TotalAlloc
}

func TestOrdinaryTablesGiveTheirResults(t *testing.T) {
	var hashed, counted []string
	for id := range 500 {
		hashed = append(hashed, fmt.Sprintf(`{"id":%d,"x":"%x"}`, id, md5.Sum([]byte(strconv.Itoa(id)))))
	}
	for id := range 6000 {
		counted = append(counted, fmt.Sprintf(`{"id":%d}`, id))
	}
	address := tabletest.Daemon(t).Addresses[0]
	allocated := map[string]uint64{}
	for _, c := range []struct {
		name, flags string
		encrypted   bool
		want        []string
	}{
		{"partition-name", "", true, []string{`{"id":1,"地域":"a"}`}},
		{"lz4", "", true, hashed},
		{"wide", "--columns id", true, counted},
		{"int96", "", false, []string{`{"t":"2023-11-14T22:13:20.123456Z"}`}},
		{"delta-decimal", "", false, []string{`{"d":"1.50"}`}},
		{"time-millis", "", false, []string{`{"t":"00:00:01.234000"}`}},
		{"variant-zoneless", "", false, []string{`{"var":"1970-01-01T00:00:00.000000"}`}},
		{"repeated-string", "--limit 1", false, []string{`{"c":"` + strings.Repeat("x", 20_000) + `"}`}},
		{"upserts-300", "", false, []string{`{"id":1}`}},
		{"upserts-3000", "", false, []string{`{"id":1}`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			table := ordinaryTable(t, c.name)
			where := table.ArgsFor(address)
			var rows []string
			read := slices.Concat([]string{"read", "--format", "jsonl"}, strings.Fields(c.flags), where)
			rows, allocated[c.name] = runTableCommand(t, read...)
			slices.Sort(rows)
			wantRows(t, rows, c.want...)
			runTableCommand(t, append([]string{"inspect"}, where...)...)
			if !c.encrypted {
				return
			}
			runTableCommand(t, append([]string{"verify"}, where...)...)
			s := newSite(t, table)
			s.tables = "sales." + c.name
			s.knownAs(s.tables)
			if got := s.start().as("ann").rows(command(s.tables)); len(got) != len(c.want) {
				t.Errorf("the reader gives %d rows, want %d", len(got), len(c.want))
			}
		})
	}
	// All that was ever allocated bounds the peak, and does not depend on the collector.
	if got := allocated["repeated-string"]; got > 100<<20 {
		t.Errorf("one row of a repeated string allocates %d bytes", got)
	}
	if few, many := allocated["upserts-300"], allocated["upserts-3000"]; few > 0 && many > 12*few {
		t.Errorf("300 upserts allocate %d bytes, and 3,000 allocate %d", few, many)
	}
}

func TestWideRowsReachAClientWithTheDefaultLimit(t *testing.T) {
	table := tabletest.Write(t, tabletest.Options{Rows: 6000, Padding: 2 << 10, NoExpected: true})
	if got := newSite(t, table).start().as("ann").rows(command(written)); len(got) != 6000 {
		t.Errorf("got %d rows, want 6000", len(got))
	}
}
