package spark

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/format/keyfile"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/enginetest"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// A rangerHub runs the first example of docs/how-to/ranger.md. Its Ranger lets ann
// read and write the database sales, and gives bob nothing.
type rangerHub struct {
	*daemontest.Daemon
	ca     *certtest.CA
	issuer *certtest.Issuer
}

// startRangerHub changes only the example's addresses, paths, uid and catalog, and adds
// the listeners and the provider that the example leaves to other pages.
func startRangerHub(t *testing.T) rangerHub {
	t.Helper()
	hub := rangerHub{ca: certtest.NewCA(t), issuer: certtest.NewIssuer(t)}
	admin := rangertest.New(t, "hive", "cm_hive", rangertest.On("sales.*.*").Allow("select update", "ann"))
	admin.RequireLogin()
	example := strings.NewReplacer(
		"https://ranger.example.com:6182", admin.URL,
		"/run/secrets/ranger", certtest.File(t, rangertest.Password),
		"/var/lib/keyberg", "$DIR",
		"groups.txt", certtest.File(t, "sales:ann\n"),
		"https://kubernetes.default.svc.cluster.local", hub.issuer.URL,
		"/var/run/secrets/kubernetes.io/serviceaccount/ca.crt", hub.issuer.CAFile,
		"/var/run/secrets/kubernetes.io/serviceaccount/token", certtest.File(t, "dummy"),
		"uid:185", "uid:$UID",
	).Replace(enginetest.Example(t, "../../../docs/how-to/ranger.md", "", "yaml"))
	// The daemon cannot reach a metastore inside Spark. test/engines/catalogs gives it a catalog.
	example = regexp.MustCompile(`\ncatalog:(\n .*)+`).ReplaceAllString(example, "\ncatalog: {unchecked: true}")

	pair := hub.ca.Server()
	hub.Daemon = daemontest.New(t, example+`
listen:
  - {address: "unix://$DIR/k.sock"}
  - address: "127.0.0.1:0"
    tls: {cert_file: "`+pair.CertFile+`", key_file: "`+pair.KeyFile+`", client_ca_file: "`+hub.ca.File+`"}
providers:
  vault: {type: keyring, path: keyring.json}
`)
	testutil.Must(t, keyfile.Create(hub.Path(daemontest.Keyring), "sales"))
	hub.Start()
	return hub
}

// startSidecar runs the sidecar of a user's Spark pod, which like the chart's has no policy.
func (h rangerHub) startSidecar(t *testing.T, user string) *daemontest.Daemon {
	t.Helper()
	token := certtest.File(t, h.issuer.Token("system:serviceaccount:spark-"+user+":spark"))
	return daemontest.Start(t, `
providers:
  hub: {type: upstream, address: "`+h.Addresses[1]+`", tls: {ca_file: "`+h.ca.File+`"}, token_file: "`+token+`"}
`)
}

// generateAsAnn waits for the first download of the policies.
func generateAsAnn(t *testing.T, ann *client.Client) client.UnwrapRequest {
	t.Helper()
	request := client.UnwrapRequest{KeyID: "sales"}
	daemontest.Await(t, "ann gets a key", func() bool {
		key, err := ann.GenerateKey(t.Context(), client.GenerateRequest{KeyID: request.KeyID})
		if errors.Is(err, client.ErrGateUnavailable) {
			return false
		}
		testutil.Must(t, err)
		request.Wrapped = key.Wrapped
		return true
	})
	return request
}

// The jar sends keyberg.user as [client.Client.As] does, and a Spark user can SET it.
func TestUnderTheRangerExampleAJobCannotNameAnotherUser(t *testing.T) {
	hub := startRangerHub(t)
	_, err := hub.Client().As("ann").GenerateKey(t.Context(), client.GenerateRequest{KeyID: "sales"})
	if !errors.Is(err, client.ErrDenied) {
		t.Errorf("a job on the daemon's own socket names ann: got %v, want a denial", err)
	}

	ann := hub.startSidecar(t, "ann").Client()
	request := generateAsAnn(t, ann)
	for _, job := range []*client.Client{ann, ann.As("ann")} {
		_, err := job.UnwrapKey(t.Context(), request)
		testutil.Must(t, err)
	}
	bob := hub.startSidecar(t, "bob").Client()
	for _, name := range []string{"", "bob", "ann"} {
		if _, err := bob.As(name).UnwrapKey(t.Context(), request); !errors.Is(err, client.ErrDenied) {
			t.Errorf("bob's job names %q: got %v, want a denial", name, err)
		}
	}
}
