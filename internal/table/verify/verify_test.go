package verify_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/table/verify"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

func findings(reports ...*verify.Report) (found []string) {
	for _, report := range reports {
		for _, f := range report.Findings {
			found = append(found, string(f.Problem)+" "+string(f.Kind)+" "+f.File)
		}
	}
	slices.Sort(found)
	return found
}

func ofKind(t *testing.T, f tabletest.Fixture, kind table.Kind) []table.File {
	return slices.DeleteFunc(f.Files(t), func(file table.File) bool { return file.Kind != kind })
}

func TestSharedTablesGiveTheirFindingsWholeAndInShards(t *testing.T) {
	for _, name := range []string{"basic", "customers", "avro", "key256", "v2pages", "leaky", "silent", "lostdv"} {
		t.Run(name, func(t *testing.T) {
			fixture := tabletest.Shared(t, name)
			var want []string
			for _, f := range fixture.Findings {
				want = append(want, f.Problem+" "+f.Kind+" "+fixture.Location+"/"+f.File)
			}
			slices.Sort(want)
			whole := verify.Run(t.Context(), fixture.Load(t), verify.Options{})
			if got := findings(
				whole,
			); !slices.Equal(got, want) || len(whole.Unchecked) > 0 ||
				(whole.Result == verify.Sound) != (len(want) == 0) {
				t.Errorf("got %+v, want %q", whole, want)
			}
			var shards []*verify.Report
			files := 0
			for i := range uint64(3) {
				shards = append(
					shards,
					verify.Run(t.Context(), fixture.Load(t), verify.Options{Shard: verify.Shard{Index: i, Count: 3}}),
				)
				files += shards[i].Files
			}
			if got := findings(shards...); !slices.Equal(got, want) || files != whole.Files {
				t.Errorf("the shards found %q in %d files, want %q in %d", got, files, want, whole.Files)
			}
		})
	}
}

func TestOurOwnTablesAreSoundAndEachFileCountsOnce(t *testing.T) {
	fixture := tabletest.Write(t, tabletest.Options{Snapshots: 2, Files: 2, Rows: 3000, Padding: 2000,
		Formats: []string{table.Parquet, table.Avro}, DeletionVector: true, NoExpected: true})
	report := verify.Run(t.Context(), fixture.Load(t), verify.Options{})
	if report.Result != verify.Sound || report.AuthenticatedFiles != len(fixture.Files(t)) {
		t.Errorf("got %+v", report)
	}
}

func TestFilesThatChangedPlacesAreSwapped(t *testing.T) {
	for _, name := range []string{"basic", "avro"} {
		fixture := tabletest.Shared(t, name).Copy(t)
		data := ofKind(t, fixture, table.Data)
		a, b := fixture.Local(data[0].Path), fixture.Local(data[1].Path)
		testutil.Must(t, errors.Join(os.Rename(a, a+"~"), os.Rename(b, a), os.Rename(a+"~", b)))
		want := []string{"swapped data " + data[0].Path, "swapped data " + data[1].Path}
		slices.Sort(want)
		if got := findings(verify.Run(t.Context(), fixture.Load(t), verify.Options{})); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestNoShardIsSoundBelowAMissingManifest(t *testing.T) {
	fixture := tabletest.Write(t, tabletest.Options{})
	manifest := ofKind(t, fixture, table.ManifestFile)[0]
	testutil.Must(t, os.Remove(fixture.Local(manifest.Path)))
	var shards []*verify.Report
	for i := range uint64(2) {
		shards = append(
			shards,
			verify.Run(t.Context(), fixture.Load(t), verify.Options{Shard: verify.Shard{Index: i, Count: 2}}),
		)
		if r := shards[i]; r.Result == verify.Sound || len(r.Unchecked) != 1 || r.Unchecked[0].File != manifest.Path {
			t.Errorf("got %+v", r)
		}
	}
	if got := findings(shards...); !slices.Equal(got, []string{"missing manifest " + manifest.Path}) {
		t.Errorf("got %q", got)
	}
}

func TestARefusalOrAnInterruptIsNoFaultAndNotSound(t *testing.T) {
	fixture := tabletest.Write(t, tabletest.Options{Snapshots: 3})
	calls := 0
	refused, err := table.Load(
		t.Context(),
		fixture.Storage(t),
		fixture.MetadataPath(),
		func(context.Context, string, []byte) ([]byte, error) {
			calls++
			return nil, errors.New("denied")
		},
	)
	testutil.Must(t, err)
	if r := verify.Run(
		t.Context(),
		refused,
		verify.Options{},
	); r.Result != verify.Incomplete || len(r.Unchecked) != 3 ||
		calls != 1 {
		t.Errorf("got %+v after %d calls", r, calls)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if r := verify.Run(ctx, fixture.Load(t), verify.Options{}); r.Result != verify.Incomplete {
		t.Errorf("got %+v", r)
	}
}

func TestMetadataIsCheckedAgainstWhatIsKnown(t *testing.T) {
	loaded := tabletest.Write(t, tabletest.Options{}).Load(t)
	for name, test := range map[string]struct {
		opts           verify.Options
		changed, noted bool
	}{
		"no hash":        {noted: true},
		"the right hash": {opts: verify.Options{GivenHash: loaded.Hash[:]}},
		"a wrong hash":   {opts: verify.Options{GivenHash: make([]byte, 32)}, changed: true},
		"the catalog's": {opts: verify.Options{GivenHash: loaded.Hash[:], CatalogHash: make([]byte, 32)},
			changed: true},
		"another master key": {opts: verify.Options{CatalogKeyID: "other"}, changed: true, noted: true},
	} {
		r := verify.Run(t.Context(), loaded, test.opts)
		changed := slices.Equal(findings(r), []string{"changed metadata " + loaded.Path})
		if changed != test.changed || strings.Contains(strings.Join(r.Notes, ""), "--metadata-sha256") != test.noted {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

func TestTextFromATableCannotSteerTheTerminal(t *testing.T) {
	var out strings.Builder
	testutil.Must(t, verify.Unopened("a\x1b[2J\nsound", verify.Shard{}, errors.New("\u202e\x9b")).WriteText(&out))
	if strings.ContainsAny(out.String(), "\x1b\u202e") || strings.Contains(out.String(), "\x9b") ||
		strings.Contains(out.String(), "\nsound") {
		t.Errorf("got %q", out.String())
	}
}

func TestParseShardRefusesWhatIsNoShard(t *testing.T) {
	for _, text := range []string{"", "1", "4/4", "0/0", "-1/4", "a/b", "1/2/3"} {
		if _, err := verify.ParseShard(text); err == nil {
			t.Errorf("%q passed", text)
		}
	}
}
