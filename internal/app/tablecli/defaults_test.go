package tablecli_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// editMetadata replaces a text in the table's metadata.json.
func editMetadata(t *testing.T, f tabletest.Fixture, from, to string) {
	t.Helper()
	metadata, err := os.ReadFile(f.MetadataPath())
	if err != nil || !strings.Contains(string(metadata), from) {
		t.Fatalf("the metadata lacks %q, or %v", from, err)
	}
	if err := os.WriteFile(
		f.MetadataPath(),
		[]byte(strings.ReplaceAll(string(metadata), from, to)),
		0o600,
	); err != nil {
		t.Fatal(err)
	}
}

func TestNoCommandOpensATableThatTheCatalogMustPlan(t *testing.T) {
	f := tabletest.Write(t, tabletest.Options{Rows: 1})
	c, where := inCatalog(t, f)
	c.Answer(
		"a.t",
		fmt.Sprintf(`{"metadata-location": %q, "config": {"scan-planning-mode": "server"}}`, f.MetadataPath()),
	)
	runWords(t, "read", where...).wantRefusal(t, 1, "scan-planning-mode")
	runWords(t, "inspect", where...).wantRefusal(t, 1, "scan-planning-mode")
	if o := runWords(t, "verify", where...); o.status != 3 || !strings.Contains(o.stdout, "scan-planning-mode") {
		t.Errorf("verify gives %+v", o)
	}
}

// The table is a local file, so the endpoint is checked and never called.
func TestAPlaintextEndpointNeedsTheFlag(t *testing.T) {
	where := tabletest.Write(t, tabletest.Options{Rows: 1}).Args(t)
	const read = "read --format csv --property s3.endpoint=http://store.invalid"
	runWords(t, read, where...).wantRefusal(t, 2, "--catalog-insecure")
	runWords(t, read+" --catalog-insecure", where...).wantOutput(t, "id,name\n0,row-0\n")
}

func TestCSVIsExactOnlyOnRequest(t *testing.T) {
	f := tabletest.Write(t, tabletest.Options{Rows: 1})
	editMetadata(t, f, `"name":"id"`, `"name":"=id"`)
	where := f.Args(t)
	runWords(t, "read --format csv", where...).wantOutput(t, "\"'=id\",name\n0,row-0\n")
	runWords(t, "read --format csv --csv-exact", where...).wantOutput(t, "=id,name\n0,row-0\n")
	runWords(t, "read --csv-exact", where...).wantRefusal(t, 2, "needs --format csv")
	runWords(t, "read --format csv --csv-exact --csv-safe", where...).wantRefusal(t, 2, "not both")
}

func TestAVariantFromPyArrowKeepsItsLackOfAZone(t *testing.T) {
	samples := testutil.SharedData(t, "reading")
	f := tabletest.Fixture{Dir: samples, Location: "/warehouse", Metadata: "variant-zoneless/v1.metadata.json"}
	o := runWords(t, "read --format jsonl", f.Args(t)...)
	if o.status != 0 || !strings.Contains(o.stdout, `:"1970-01-01T00:00:00.000000"`) {
		t.Errorf("got %+v", o)
	}
}

func TestReportsCannotSteerATerminal(t *testing.T) {
	f := tabletest.Write(t, tabletest.Options{Rows: 1})
	list := f.Files(t)[0].Path
	editMetadata(t, f, list, list+`\u009b\u007f\u202e`)
	where := f.Args(t)
	for _, command := range []string{"verify", "verify --json", "inspect", "inspect --json"} {
		out := runWords(t, command, where...).stdout
		if !strings.Contains(out, `u009b`) || strings.ContainsAny(out, "\u009b\u007f\u202e") {
			t.Errorf("%s prints %q", command, out)
		}
	}
}
