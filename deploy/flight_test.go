package deploy_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/app/tableserver"
	"github.com/keyberg/keyberg/internal/format/keyfile"
	"github.com/keyberg/keyberg/internal/lake/tablekeys"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/pgtest"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// Where the pods of [lakeValues] have the table, and the groups and Ranger's policies.
const (
	lakeFolder   = "/table-files"
	accessFolder = "/etc/keyberg/access"
)

// lakeValues, over workingValues, give a hub and a reader of one table. Only the hub's say
// who may see what. The account spark of a namespace is the user of that name.
func lakeValues(table tabletest.Fixture, issuer, jwks, database string) string {
	return fmt.Sprintf(`
hub:
  config:
    jwt: {k8s: {issuer: %[1]q, jwks_url: %[2]q}}
    keys: [{match: %[3]s, provider: local, tables: [sales.customers]}]
    catalog: {tables: {sales.customers: %[5]s/%[6]s}, state: {postgres: {url: %[8]q}}}
    groups: {file: %[4]s/groups.txt}
    policy:
      ranger: {file: %[4]s/hive.json}
      user_mapping: [{pattern: "jwt:k8s:system:serviceaccount:(.+):spark"}]
  volumeMounts:
    - {name: keyring, mountPath: /etc/keyberg/keyring}
    - {name: access, mountPath: %[4]s}
    - {name: lake, mountPath: %[5]s}
reader:
  enabled: true
  tlsSecret: keyberg-reader-tls
  config:
    catalog: {tables: {sales.customers: %[5]s/%[6]s}, relocate: ["%[7]s=%[5]s"]}
  volumeMounts: [{name: lake, mountPath: %[5]s}]
`, issuer, jwks, tabletest.KeyID, accessFolder, lakeFolder, table.Metadata, table.Location, database)
}

// lakeGroups and lakePolicies restrict the user sales by group, and give finance nothing.
const lakeGroups = "analysts:sales\n"

func lakePolicies() string {
	return rangertest.Export(
		rangertest.On("sales.customers.*").Allow("select", "group:analysts"),
		rangertest.On("sales.customers").Filter("id < 3", "group:analysts"),
		rangertest.On("sales.customers.name").Mask("MASK", "group:analysts"),
	)
}

// wantRestrictedReads takes the tokens of the account spark in sales and in finance.
func wantRestrictedReads(t *testing.T, address string, ca *certtest.CA, sales, finance string) {
	t.Helper()
	rows, err := readCustomers(t, address, ca, sales)
	if want := []string{"0 xxx-n", "1 xxx-n", "2 xxx-n"}; err != nil || !slices.Equal(rows, want) {
		t.Errorf("the restricted user reads %q, %v; want %q", rows, err, want)
	}
	if rows, err := readCustomers(t, address, ca, finance); status.Code(err) != codes.PermissionDenied {
		t.Errorf("a user with no rights reads %q, %v", rows, err)
	}
}

// readCustomers returns the id and name of each row, sorted.
func readCustomers(t *testing.T, address string, ca *certtest.CA, token string) (rows []string, _ error) {
	t.Helper()
	c, err := flight.NewClientWithMiddleware(address, nil, nil,
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: ca.Pool()})))
	testutil.Must(t, err)
	defer c.Close()
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token)
	info, err := c.GetFlightInfo(ctx,
		&flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{"sales", "customers"}})
	if err != nil {
		return nil, err
	}
	for _, endpoint := range info.Endpoint {
		stream, err := c.DoGet(ctx, endpoint.Ticket)
		testutil.Must(t, err)
		batches, err := flight.NewRecordReader(stream)
		testutil.Must(t, err)
		for batches.Next() {
			batch := batches.RecordBatch()
			for i := range int(batch.NumRows()) {
				rows = append(rows, batch.Column(0).ValueStr(i)+" "+batch.Column(1).ValueStr(i))
			}
		}
		testutil.Must(t, batches.Err())
		batches.Release()
	}
	slices.Sort(rows)
	return rows, nil
}

func (c cluster) testReader(t *testing.T) {
	table, ca := tabletest.Write(t, tabletest.Options{Files: 2}), certtest.NewCA(t)
	values := lakeValues(table, c.URL, c.URL+"/openid/v1/jwks", pgtest.Start(t).URL)
	r := render(t, workingValues, values)
	pod := r.serverPod(t, "reader")
	c.CreateServiceAccount("keyberg", "discovery")
	files := tlsFiles(t, ca, "")
	files[serviceAccountFolder+"/ca.crt"] = certtest.Read(t, c.CAFile)
	files[serviceAccountFolder+"/token"] = c.Token("keyberg", "discovery", c.URL)
	files["groups.txt"], files["hive.json"] = lakeGroups, lakePolicies()
	hub := mountPod(t, r, r.hubPod(t), files)
	_, err := keyfile.Import(hub.Path(daemontest.Keyring), tabletest.KeyID, tabletest.MasterKey(), false)
	testutil.Must(t, err)
	hub.Configure(strings.ReplaceAll(certtest.Read(t, hub.Path(daemontest.ConfigFile)), lakeFolder, table.Dir))
	hub.Start()

	c.CreateServiceAccount("keyberg", pod.Spec.ServiceAccount)
	files["token"] = c.Token("keyberg", pod.Spec.ServiceAccount, pod.hubAudience())
	r = render(t, workingValues, values,
		fmt.Sprintf("reader: {config: {providers: {hub: {address: %q}}}}", hub.Addresses[0]))
	server := mountPod(t, r, r.serverPod(t, "reader"), files)
	server.Configure(strings.ReplaceAll(certtest.Read(t, server.Path(daemontest.ConfigFile)), lakeFolder, table.Dir))
	server.Reader = tableserver.Start
	server.Start()
	wantProbesToPass(t, server, pod)

	sales := c.Token("sales", "spark", pod.hubAudience())
	wantRestrictedReads(t, server.Addresses[0], ca, sales, c.Token("finance", "spark", pod.hubAudience()))

	cfg := client.Config{Address: hub.Addresses[0], TokenFile: certtest.File(t, sales)}
	cfg.TLS.CAFile = ca.File
	keys, err := tablekeys.Read(strings.NewReader(certtest.Read(t, table.Dir+"/"+table.Metadata)))
	testutil.Must(t, err)
	unwrap := client.UnwrapRequest{KeyID: tabletest.KeyID, Wrapped: keys.KEKs[0].Wrapped}
	_, err = daemontest.Client(t, cfg).UnwrapKey(t.Context(), unwrap)
	if !errors.Is(err, client.ErrDenied) {
		t.Errorf("the restricted user asks the hub for a key: got %v, want a denial", err)
	}
	if t.Failed() {
		t.Logf("the reader's log:\n%s", server.Log())
	}
}
