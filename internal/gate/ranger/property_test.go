package ranger

import (
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	rt "github.com/keyberg/keyberg/internal/testing/rangertest"
)

// A plainPolicy is a policy for one user, to be evaluated with none of the package's code.
type plainPolicy struct {
	table, column, effect string
	override              bool
}

func plainMatch(values, name string) bool {
	values, excludes := strings.CutPrefix(values, "!")
	return excludes != slices.ContainsFunc(strings.Split(values, ","),
		func(v string) bool { ok, _ := path.Match(v, name); return ok })
}

// readable takes an empty column for the table itself, which needs only not to be denied.
func readable(policies []plainPolicy, table, column string) bool {
	best := map[string]int{}
	for _, p := range policies {
		onColumn := column != "" && p.column != "" && plainMatch(p.column, column)
		onTable := column == "" && (p.column == "" || p.column == "*")
		if plainMatch(p.table, table) && (onColumn || onTable) {
			best[p.effect] = max(best[p.effect], map[bool]int{false: 1, true: 2}[p.override])
		}
	}
	return best["restrict"] == 0 && (best["allow"] > best["deny"] || column == "" && best["deny"] == 0)
}

// selectable overlooks masks and filters. Only a deny that stops at the table holds for all its columns.
func selectable(policies []plainPolicy, table, column string) bool {
	policies = slices.DeleteFunc(slices.Clone(policies), func(p plainPolicy) bool { return p.effect == "restrict" })
	onTable := slices.DeleteFunc(slices.Clone(policies),
		func(p plainPolicy) bool { return p.effect == "deny" && p.column != "" })
	return readable(onTable, table, "") && readable(policies, table, column)
}

func TestTablesAndReadableAgreeWithBruteForce(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	values := func() string {
		return pick("*", "*", pick("", "", "!")+pick("a", "b", "ab", "a,b", "a*", "*b", "?", "??*", "a?", "*a*",
			"a*,b"))
	}
	// These hold a name of every kind that the values and the questions can tell apart.
	names := []string{"a", "b", "z"}
	for i := 0; len(names[i]) < 4; i++ {
		names = append(names, names[i]+"a", names[i]+"b", names[i]+"z")
	}
	outcomes := map[bool]int{}
	for range 1500 {
		var plain []plainPolicy
		var policies []rt.Policy
		for range 1 + random.IntN(6) {
			p := plainPolicy{
				values(),
				pick(values(), values(), values(), ""),
				pick("allow", "allow", "allow", "allow", "deny", "deny", "restrict"),
				random.IntN(3) == 0,
			}
			policy := rt.On(strings.TrimSuffix("d."+p.table+"."+p.column, "."))
			switch {
			case p.effect == "allow":
				policy.Allow("select", "ann")
			case p.effect == "deny":
				policy.Deny("select", "ann")
			case p.column == "":
				policy.Filter("x", "ann")
			default:
				policy.Mask("MASK", "ann")
			}
			if p.override {
				policy.Override()
			}
			plain, policies = append(plain, p), append(policies, policy)
		}
		asked := pick("a", "ab", "z", "*", "a*", "*b", "a*b", "b*")
		want := !slices.ContainsFunc(names, func(table string) bool {
			return plainMatch(asked, table) &&
				(!readable(plain, table, "") ||
					slices.ContainsFunc(names[:39],
						func(column string) bool { return !readable(plain, table, column) }))
		})
		p := parse(t, Hive, rt.Export(policies...))
		if d := p.Tables(ann, "select", []string{"d." + asked}); d.Allowed != want || d.Unsure {
			t.Fatalf("%+v on %s: got %+v, want %v", plain, asked, d, want)
		}
		outcomes[want]++
		want = slices.ContainsFunc(names, func(table string) bool {
			return plainMatch(asked, table) &&
				slices.ContainsFunc(names[:39], func(column string) bool { return selectable(plain, table, column) })
		})
		if d := p.Readable(ann, []string{"d." + asked}); d.Allowed != want || d.Unsure {
			t.Fatalf("%+v on %s: Readable gives %+v, want %v", plain, asked, d, want)
		}
		table, column := pick(names[:12]...), pick(names[:12]...)
		if d := p.Table(ann, "d", table).Select(column); d.Allowed != selectable(plain, table, column) {
			t.Fatalf("%+v on %s.%s: Select gives %+v", plain, table, column, d)
		}
	}
	if outcomes[true] < 200 || outcomes[false] < 200 {
		t.Errorf("the cases are one-sided: %v", outcomes)
	}
}

// The shortcut and the index by table must give what a search of all the policies does, with its reason.
func TestShortcutsChangeNoAnswer(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	shortcuts := 0
	for range 800 {
		var policies []rt.Policy
		for range 1 + random.IntN(5) {
			resource := pick("d", "d", "D,e", "e", "*", "!e", "{USER}") + "." +
				pick("a", "A,b", "b", "*", "*", "a*", "!a", "{USER}") + pick(".*", ".*", ".*", ".c", ".{USER}", "")
			policy := rt.On(resource)
			who := pick("ann", "ann", "bob", "group:public", "group:other", "{OWNER}", "{USER}")
			switch random.IntN(10) {
			case 0:
				policy.Deny("select", who)
			case 1:
				policy.Mask(pick("MASK", "MASK_NONE"), who)
			case 2:
				policy.Filter(pick("x", ""), who)
			case 3:
				policy.Add("policyItems", rt.For("select", who).If("script"))
			case 4:
				policy.Allow("select", who).With("isDenyAllElse", true)
			case 5:
				policy.Allow("select", who).With("validitySchedules", []any{
					map[string]any{pick("startTime", "endTime"): "2001/01/01 00:00:00", "timeZone": "UTC"},
				})
			default:
				policy.Allow(pick("select", "select", "update"), who)
			}
			if random.IntN(4) == 0 {
				policy.Override()
			}
			policies = append(policies, policy)
		}
		export := rt.Export(policies...)
		quick, slow := parse(t, Hive, export), parse(t, Hive, export)
		slow.byRoot = rootIndex{}
		for i := range slow.policies {
			slow.byRoot.general = append(slow.byRoot.general, i)
		}
		user := ann
		user.GroupsUnknown = random.IntN(4) == 0
		for _, name := range []string{"d.a", "D.B", "e.ann", "ann.a"} {
			tables := []string{name}
			got, want := quick.Tables(user, "select", tables), slow.searchTables(user, "select", tables)
			if got != want {
				t.Fatalf("%s on %s: got %+v, want %+v", export, name, got, want)
			}
			if got, want := quick.Readable(user, tables), slow.Readable(user, tables); got != want {
				t.Fatalf("%s on %s: Readable gives %+v, want %+v", export, name, got, want)
			}
			if _, ok := quick.plainlyAllowed(user, "select", name); ok {
				shortcuts++
			}
		}
	}
	if shortcuts < 200 {
		t.Errorf("the shortcut was taken only %d times", shortcuts)
	}
}
