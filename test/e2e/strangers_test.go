package e2e_test

import (
	"fmt"
	"testing"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/ldaptest"
	rt "github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// startDirectory returns a directory in which ann is in no group, and tim is in "temps".
func startDirectory(t *testing.T) *ldaptest.Server {
	directory := ldaptest.Start(t)
	directory.AddUser("ann")
	directory.AddUser("tim")
	directory.SetGroup("temps", ldaptest.User("tim"))
	return directory
}

// withholdingFromTemps is a config that gives key "a" to all users but those in the group "temps".
type withholdingFromTemps struct {
	yaml   string
	ranger []rt.Policy
}

func waysToWithholdFromTemps(t *testing.T) map[string]withholdingFromTemps {
	const (
		allowAll = `{users: ["*"], keys: ["*"], actions: [generate]}`
		byRules  = "policy:\n" + actForAnyone + "  rules:\n    - " + allowAll + "\n"
		byKMS    = byRules + "  ranger_kms: {file: ranger.json}\n"
		byTables = unchecked + `keys: [{match: a, provider: local, tables: [sales.orders]}]` + "\npolicy:\n" +
			actForAnyone + "  ranger: {file: ranger.json, roles_file: roles.json}\n"
	)
	selectors := certtest.File(t, `{
		"rootGroups": [{"name": "all", "hardConcurrencyLimit": 1}, {"name": "none", "hardConcurrencyLimit": 0}],
		"selectors": [{"userGroup": "temps", "group": "none"}, {"group": "all"}]}`)
	ways := map[string]withholdingFromTemps{
		"deny rule":  {yaml: byRules + `    - {groups: [temps], keys: [a], actions: ["*"], effect: deny}`},
		"selector":   {yaml: byRules + fmt.Sprintf("resource_groups: {file: %q}", selectors)},
		"Ranger KMS": {byKMS, []rt.Policy{rt.OnKey("a").Deny("generateeek", "group:temps")}},
	}
	public := func() rt.Policy { return rt.On("sales.*.*").Allow("all", "group:public") }
	for _, who := range []string{"group:temps", "role:outer"} {
		for name, policies := range map[string][]rt.Policy{
			"deny":      {public(), rt.On("sales.orders.card").Deny("update", who)},
			"exception": {public().Add("allowExceptions", rt.For("update", who))},
			"mask":      {public(), rt.On("sales.orders.card").Mask("MASK_NULL", who)},
			"filter":    {public(), rt.On("sales.orders").Filter("id = 1", who)},
		} {
			ways["Ranger's "+name+" for "+who] = withholdingFromTemps{byTables, policies}
		}
	}
	return ways
}

func (w withholdingFromTemps) start(t *testing.T, groups string) *client.Client {
	d := daemontest.New(t, groups+"\n"+w.yaml)
	putFile(t, d, "ranger.json", rt.Export(w.ranger...))
	putFile(t, d, "roles.json", rt.Roles{"outer": {"role:inner"}, "inner": {"group:temps"}}.Download("", 1))
	d.Start()
	return d.Client()
}

func TestAUserWhomLDAPDoesNotFindShedsNoGroup(t *testing.T) {
	t.Parallel()
	directory := startDirectory(t)
	groups := func(changes ...string) string {
		return fmt.Sprintf("groups: {ldap: {core_site: %q}}", directory.CoreSite(changes...))
	}
	for name, way := range waysToWithholdFromTemps(t) {
		t.Run(name, func(t *testing.T) {
			c := way.start(t, groups())
			testutil.Must(t, useKey(t, c.As("ann"), "a"))
			wantFailure(t, useKey(t, c.As("stranger"), "a"), client.ErrDenied, "no entry")

			// Hadoop's default filters are for Active Directory.
			c = way.start(t, groups("search.filter.user=", "search.filter.group="))
			wantFailure(t, useKey(t, c.As("tim"), "a"), client.ErrDenied, "no entry")
			c = way.start(t, groups("search.filter.group="))
			wantFailure(t, useKey(t, c.As("tim"), "a"), client.ErrDenied, "no group at all")
		})
	}
}

func TestAUserWithoutAnEntryKeepsWhatNoGroupWithholds(t *testing.T) {
	t.Parallel()
	c := daemontest.Start(t, fmt.Sprintf(`
groups: {ldap: {core_site: %q, service_accounts: ["etl-*", tim]}}
policy:
  rules:
    - {users: ["*"], keys: ["*"], actions: [generate]}
    - {groups: [temps], keys: [a], actions: ["*"], effect: deny}
`, startDirectory(t).CoreSite())+actForAnyone).Client()
	testutil.Must(t, useKey(t, c.As("stranger"), "b"))
	wantError(t, useKey(t, c.As("stranger"), "a"), client.ErrDenied)
	testutil.Must(t, useKey(t, c.As("etl-sales"), "a"))
	// To be named a service account does not take away the groups of an entry.
	wantError(t, useKey(t, c.As("tim"), "a"), client.ErrDenied)
}

func TestACallerWhomLDAPDoesNotFindMeetsRefusalsToImpersonate(t *testing.T) {
	t.Parallel()
	site := startDirectory(t).CoreSite()
	for user, want := range map[string]error{"ann": nil, "tim": client.ErrDenied, "stranger": client.ErrDenied} {
		c := daemontest.Start(t, fmt.Sprintf(`
groups: {ldap: {core_site: %q}}
policy:
  user_mapping: [{pattern: "uid:$UID", user: %s}]
  impersonation: [{original_role: temps, new_user: ".*", allow: false}, {new_user: ".*"}]
  rules: [{users: ["*"], keys: ["*"], actions: [generate]}]
`, site, user)).Client()
		wantError(t, useKey(t, c.As("bob"), "a"), want)
	}
}
