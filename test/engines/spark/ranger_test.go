//go:build spark

package spark

import (
	"errors"
	"os/user"
	"slices"
	"testing"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/enginetest"
	"github.com/keyberg/keyberg/internal/testing/ldaptest"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const rangerConfig = `
keys: [{match: a, provider: local, tables: [shop.ranged]}]
catalog: {unchecked: true} # The daemon cannot reach a metastore inside Spark.
cache: {ttl: 1h}
groups: {ldap: {core_site: "${CORE_SITE}"}}
policy:
  ranger: {url: "${RANGER}", service: hive, poll: 50ms}
  impersonation: [{original_user: "uid:$UID", new_user: ".*"}]
`

// One reader is the job's own user, and the other is named in her catalog.
func (l *lab) testRanger(t *testing.T) {
	login, err := user.Current()
	testutil.Must(t, err)
	users := map[string]string{"sales": login.Username, "audit": "audrey", "etl": "loader"} // by group and catalog
	directory := ldaptest.Start(t)
	for group, name := range users {
		directory.AddUser(name)
		directory.SetGroup(group, ldaptest.User(name))
	}
	readBy := func(group string) rangertest.Policy {
		return rangertest.On("shop.ranged.*").Allow("select update", "group:etl").Allow("select", "group:"+group)
	}
	admin := rangertest.New(t, "hive", "hive", readBy("sales"))
	daemon := enginetest.StartDaemon(t, rangerConfig, "CORE_SITE="+directory.CoreSite(), "RANGER="+admin.URL)
	address := "keyberg.address=" + daemon.Address
	l.catalog(t, "sales", address, "keyberg.user-from=job")
	l.catalog(t, "audit", address, "keyberg.user="+users["audit"])
	l.catalog(t, "etl", address, "keyberg.user="+users["etl"])

	// Only who passes the gate learns that the blob is none.
	awaitReader := func(group string) {
		c := daemon.Client().As(users[group])
		daemontest.Await(t, "the daemon lets "+group+" read", func() bool {
			_, err := c.UnwrapKey(t.Context(), client.UnwrapRequest{KeyID: "a", Wrapped: daemontest.Data(60)})
			return errors.Is(err, client.ErrBadCiphertext)
		})
	}
	awaitReader("sales")
	l.create(t, "etl.shop.ranged", "a")
	l.Run(t, "INSERT INTO etl.shop.ranged VALUES (1, '"+marker+"')")
	l.wantEncrypted(t, "ranged")
	l.Want(t, "SELECT * FROM sales.shop.ranged", "1,"+marker)
	l.WantFailure(t, "SELECT * FROM audit.shop.ranged", denied, users["audit"])

	admin.Set(readBy("audit"))
	awaitReader("audit")
	l.Run(t, "REFRESH TABLE sales.shop.ranged") // or Iceberg would not ask again
	l.WantFailure(t, "SELECT * FROM sales.shop.ranged", denied, users["sales"])
	l.Want(t, "SELECT * FROM audit.shop.ranged", "1,"+marker)

	// Every answer is about the key that the INSERT wrapped, which never left the cache.
	want := []string{
		users["sales"] + " OK",
		users["audit"] + " DENIED",
		users["sales"] + " DENIED",
		users["audit"] + " OK",
	}
	var got []string
	daemontest.Await(t, "the last read is in the audit log", func() bool {
		got = nil
		var tableKey string
		for _, line := range daemon.Audit() {
			if line.Action == "wrap" {
				tableKey = line.Fingerprint
			} else if line.Fingerprint == tableKey && line.User != users["etl"] {
				got = append(got, line.User+" "+line.Outcome)
				if line.Outcome == "OK" && !line.Cached {
					t.Fatalf("the key was not cached: %+v", line)
				}
			}
		}
		return slices.Contains(got, want[3])
	})
	if got = slices.Compact(got); !slices.Equal(got, want) {
		t.Errorf("the audit log has %q; want %q", got, want)
	}
}
