package config

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

func TestRelativePathsInHadoopsProperties(t *testing.T) {
	const ldap = "hadoop.security.group.mapping.ldap."
	dir := t.TempDir()
	t.Setenv("HOME", filepath.Join(dir, "home"))
	testutil.Must(t, os.Mkdir(filepath.Join(dir, "hadoop"), 0o700))
	certtest.Write(t, filepath.Join(dir, "hadoop/core-site.xml"),
		`<configuration><property name="`+ldap+`bind.password.file" value="both"/></configuration>`)
	for _, name := range []string{"both", "hadoop/both", "hadoop/old"} {
		certtest.Write(t, filepath.Join(dir, name), "password")
	}
	const site = "core_site: hadoop/core-site.xml, "
	for section, want := range map[string]string{
		"settings: {" + ldap + "bind.password.file: a/b}":              "a/b",
		"settings: {" + ldap + "bind.users.x.bind.password.file: a}":   "a",
		"settings: {" + ldap + "ssl.truststore: a}":                    "a",
		"settings: {" + ldap + "ssl.keystore.password.file: a}":        "a",
		"settings: {" + ldap + "bind.password.file: ~/a}":              "home/a",
		site + "settings: {" + ldap + "bind.password.file: both}":      "both",
		site + "settings: {" + ldap + "bind.password.file: not-there}": "not-there",
		site + "settings: {" + ldap + "bind.password.file: old}":       "hadoop/old",
		site: "hadoop/both",
	} {
		path := filepath.Join(dir, "keyberg.yaml")
		certtest.Write(t, path, minimal+"groups: {ldap: {"+section+"}}")
		cfg, err := Load(path, ParseDaemon)
		testutil.Must(t, err)
		if got := cfg.Groups.Options().LDAP.Files(); !slices.Equal(got, []string{filepath.Join(dir, want)}) {
			t.Errorf("%s names %q, want %s", section, got, want)
		}
	}
}
