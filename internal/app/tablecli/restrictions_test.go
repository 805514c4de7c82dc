package tablecli_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/app/tablecli"
	"github.com/keyberg/keyberg/internal/table/expr"
	"github.com/keyberg/keyberg/internal/testing/catalogtest"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
)

type outcome struct {
	status         int
	stdout, stderr string
}

func runWords(t testing.TB, words string, more ...string) outcome {
	var stdout, stderr strings.Builder
	status := tablecli.Run(
		t.Context(),
		slices.Concat([]string{"keyberg-table"}, strings.Fields(words), more),
		cmdkit.Console{Stdout: &stdout, Stderr: &stderr},
	)
	return outcome{status, stdout.String(), stderr.String()}
}

func readUnder(t *testing.T, restrictions, flags string, where []string) outcome {
	return runWords(t, "read "+flags, append([]string{"--restrictions", certtest.File(t, restrictions)}, where...)...)
}

func (o outcome) wantOutput(t *testing.T, want string) {
	t.Helper()
	if o != (outcome{stdout: want}) {
		t.Errorf("got %+v, want %q", o, want)
	}
}

func (o outcome) wantRefusal(t *testing.T, status int, text string) {
	t.Helper()
	if o.status != status || o.stdout != "" || !strings.Contains(o.stderr, text) {
		t.Errorf("got %.300q, want status %d, no output and %q", fmt.Sprint(o), status, text)
	}
}

func comparison(operator string, id int, literal string) string {
	return fmt.Sprintf(`{"type": %q, "left": {"type": "reference", "id": %d}, "right": %s}`, operator, id, literal)
}

// restricting takes masks as "ID:ACTION".
func restricting(filter string, masks ...string) string {
	var projections []string
	for _, mask := range masks {
		id, action, _ := strings.Cut(mask, ":")
		projections = append(projections, fmt.Sprintf(`{"field-id": %s, "action": %q}`, id, action))
	}
	return fmt.Sprintf(
		"{\n\"required-row-filter\": %s,\n\"required-column-projections\": [%s]\n}\n",
		filter,
		strings.Join(projections, ","),
	)
}

func rowsByID(t *testing.T, jsonl string) map[any]map[string]any {
	rows := map[any]map[string]any{}
	decoder := json.NewDecoder(strings.NewReader(jsonl))
	for decoder.UseNumber(); decoder.More(); {
		var row map[string]any
		if err := decoder.Decode(&row); err != nil || rows[row["id"]] != nil {
			t.Fatalf("a row is malformed or repeated: %v, %v", row, err)
		}
		// A float has more than one spelling.
		delete(row, "rating")
		delete(row, "score")
		rows[row["id"]] = row
	}
	return rows
}

func TestRestrictedCustomers(t *testing.T) {
	f := tabletest.Shared(t, "customers")
	where := f.Args(t)
	restrictions := restricting(
		comparison("eq", 2, `"east"`),
		"3:mask-to-fixed-value",
		"4:mask-alphanum",
		"21:replace-with-null",
		"26:replace-with-null",
	)
	first := fmt.Sprint("--snapshot ", f.Snapshots[0])
	stored := runWords(t, "read --format jsonl "+first, where...).stdout

	// In the first snapshot field 3 has its old name, and field 26 is yet to be added.
	for _, c := range []struct{ flags, stored, field3 string }{
		{"", strings.Join(f.Expected(t), "\n"), "full_name"}, {first, stored, "name"},
	} {
		want := rowsByID(t, c.stored)
		for id, row := range want {
			if row["region"] != "east" {
				delete(want, id)
			}
			row[c.field3] = "XXXXXXXX"
			if email, ok := row["email"].(string); ok {
				row["email"] = regexp.MustCompile(
					`\d`,
				).ReplaceAllString(
					regexp.MustCompile(`[^\d(),.@-]`).ReplaceAllString(email, "x"),
					"n",
				)
			}
			if address, ok := row["address"].(map[string]any); ok {
				address["city"] = nil
			}
			if _, ok := row["tier"]; ok {
				row["tier"] = nil
			}
		}
		o := readUnder(t, restrictions, "--format jsonl "+c.flags, where)
		if got := rowsByID(t, o.stdout); o.status != 0 || len(want) < 10 || !reflect.DeepEqual(got, want) {
			t.Errorf("with %q: got %d rows, want %d others; %s", c.flags, len(got), len(want), o.stderr)
		}
	}
	readUnder(t, restricting(comparison("not-eq", 26, `"gold"`)), first, where).wantRefusal(t, 1, "has the id 26")
	readUnder(
		t,
		restricting("true", "17:replace-with-null", "21:mask-alphanum"),
		"--columns id --format csv",
		where,
	).wantRefusal(
		t,
		1,
		"both masked",
	)
}

func TestRestrictionsFile(t *testing.T) {
	where := tabletest.Write(t, tabletest.Options{Files: 2, Rows: 3, DeletionVector: true}).Args(t)
	some := restricting(comparison("not-eq", 2, `"row-1"`), "2:show-last-4")
	windows := strings.ReplaceAll("\ufeff"+some, "\n", "\r\n")
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
	for _, saved := range []string{some, windows, string(wide)} {
		readUnder(t, saved, "--format csv --limit 2", where).wantOutput(t, "id,name\n2,xow-2\n3,xow-3\n")
	}
	readUnder(t, some, "--format csv --columns id", where).wantOutput(t, "id\n2\n3\n4\n5\n")
	readUnder(
		t,
		some,
		"--format csv --columns name,id --snapshot 1001 --limit 1",
		where,
	).wantOutput(
		t,
		"name,id\nxow-0,0\n",
	)
	readUnder(t, restricting("false"), "--format csv", where).wantOutput(t, "id,name\n")
	readUnder(t, "{}", "--format csv --limit 1", where).wantOutput(t, "id,name\n1,row-1\n")
	readUnder(t, some, "--columns nope", where).wantRefusal(t, 1, "nope")

	for _, nothing := range []string{"", "\ufeff \r\n", "null\n"} {
		readUnder(t, nothing, "--format csv", where).wantRefusal(t, 1, "empty or null")
	}
	runWords(t, "read --restrictions "+t.TempDir()+"/absent", where...).wantRefusal(t, 1, "no such file")
	runWords(t, "read --restrictions=", where...).wantRefusal(t, 2, "must name a file")
	readUnder(t, "{}", "--restrictions first", where).wantRefusal(t, 2, "give it once")
}

func TestAFilterSparesFiles(t *testing.T) {
	f := tabletest.Shared(t, "customers").Copy(t)
	for _, file := range f.Files(t) {
		if strings.Contains(file.Path, "region=west") && strings.HasSuffix(file.Path, ".parquet") {
			if err := os.Remove(f.Local(file.Path)); err != nil {
				t.Fatal(err)
			}
		}
	}
	where := f.Args(t)
	for region, want := range map[string]int{`"east"`: 0, `"west"`: 1} {
		if o := readUnder(t, restricting(comparison("eq", 2, region)), "", where); o.status != want {
			t.Errorf("%s: got status %d and %q", region, o.status, o.stderr)
		}
	}
}

// inCatalog returns the arguments for the table as a.t in a new catalog.
func inCatalog(t *testing.T, f tabletest.Fixture) (*catalogtest.Catalog, []string) {
	c, where := catalogtest.Start(t), f.Args(t)
	c.Register("a.t", f.MetadataPath())
	return c, append(where[:len(where)-1], "--catalog", c.URL, "a.t")
}

func TestMalformedRestrictionsGiveNoOutput(t *testing.T) {
	c, where := inCatalog(t, tabletest.Write(t, tabletest.Options{}))
	for cause, restrictions := range map[string]string{
		"blur":                     restricting("true", "2:blur"),
		"not a known predicate":    restricting(comparison("like", 2, `"a"`)),
		"field 99 is in none":      restricting("true", "99:replace-with-null"),
		"has the id 99":            restricting(comparison("eq", 99, "1")),
		"mask-alphanum":            restricting("true", "1:mask-alphanum"),
		"not a value of type long": restricting(comparison("eq", 1, `"one"`)),
		"masked twice":             restricting("true", "2:show-last-4", "2:show-first-4"),
		"nested more than": restricting(strings.Repeat(`{"type": "not", "child": `,
			expr.MaxDepth+1) + "true" + strings.Repeat("}", expr.MaxDepth+1)),
		"unknown member": `{"required-rowfilter": false}`,
		"given twice":    `{"required-row-filter": false, "required-row-filter": true}`,
		"there are only": `{"read-restrictions": {"required-row-filter": false}}`,
		"a JSON object":  `[]`,
	} {
		t.Run(cause, func(t *testing.T) {
			c.Restrict("", "a.t", "")
			for _, flags := range []string{"--format csv", "--format arrow", "--format csv --limit 0 --columns id"} {
				readUnder(t, restrictions, flags, where).wantRefusal(t, 1, cause)
			}
			c.Restrict("", "a.t", restrictions)
			runWords(t, "read --format csv", where...).wantRefusal(t, 1, cause)
		})
	}
}

func TestACatalogsRestrictions(t *testing.T) {
	c, where := inCatalog(t, tabletest.Write(t, tabletest.Options{Rows: 4}))
	c.Restrict("", "a.t", restricting(comparison("gt", 1, "1"), "2:show-last-4"))
	runWords(t, "read --format csv", where...).wantOutput(t, "id,name\n2,xow-2\n3,xow-3\n")
	readUnder(t, "{}", "--format csv", where).wantOutput(t, "id,name\n2,xow-2\n3,xow-3\n")
	readUnder(
		t,
		restricting(comparison("lt", 1, "3"), "1:mask-to-fixed-value"),
		"--format csv",
		where,
	).wantOutput(
		t,
		"id,name\n0,xow-2\n",
	)
	readUnder(t, restricting("true", "2:show-first-4"), "--format csv", where).wantRefusal(t, 1, "make them agree")

	for _, command := range []string{"inspect", "verify"} {
		for restrictions, refused := range map[string]bool{
			restricting("false"): true, `{"new": 1}`: true, restricting("null"): false,
		} {
			c.Restrict("", "a.t", restrictions)
			o := runWords(t, command, where...)
			if (o.status != 0) != refused || strings.Contains(o.stdout+o.stderr, "read-restrictions") != refused ||
				refused && strings.Contains(o.stdout, ".json") {
				t.Errorf("%s under %s: got %+v", command, restrictions, o)
			}
		}
	}
}
