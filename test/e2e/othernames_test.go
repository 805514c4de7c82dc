package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/app/doctor"
	"github.com/keyberg/keyberg/internal/testing/awstest"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	rt "github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

func TestRangerNeedsAWSToNameKeysOnlyWhereANameCouldDeny(t *testing.T) {
	aws := awstest.Start(t)
	aws.Alias(t, "alias/sales", aws.CreateKey(t))
	onlyEncryptAndDecrypt := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.Header.Get("X-Amz-Target"), "crypt") {
			awstest.Refuse(w, http.StatusBadRequest, "AccessDeniedException", "")
			return
		}
		aws.ServeHTTP(w, r)
	}))
	t.Cleanup(onlyEncryptAndDecrypt.Close)

	const sales = "{match: alias/sales, provider: aws, tables: [sales.orders]}"
	tables := rt.On("sales.*.*").Allow("all", "group:public")
	key := func() rt.Policy { return rt.OnKey("alias/*").Allow("generateeek", "group:public") }
	for name, c := range map[string]struct {
		service, routes string
		policies        []rt.Policy
		needsNames      bool
	}{
		"one route with tables": {"ranger", sales + `, {match: "*", provider: aws}`, []rt.Policy{tables}, false},
		"other tables": {
			"ranger", sales + ", {match: alias/hr, provider: aws, tables: [hr.pay]}", []rt.Policy{tables}, true,
		},
		"only allows": {"ranger_kms", sales, []rt.Policy{key()}, false},
		"a deny": {
			"ranger_kms", sales, []rt.Policy{key(), rt.OnKey("alias/hr").Deny("generateeek", "group:public")}, true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := daemontest.New(t, fmt.Sprintf(`
providers: {aws: {type: awskms, region: %s, endpoint: %q}}
keys: [%s]
catalog: {unchecked: true}
policy: {user_mapping: [{pattern: "uid:$UID", user: ann}], %s: {file: ranger.json}}`,
				awstest.Region, onlyEncryptAndDecrypt.URL, c.routes, c.service))
			putFile(t, d, "ranger.json", rt.Export(c.policies...))
			d.Start()
			err := useKey(t, d.Client(), "alias/sales")
			if !c.needsNames {
				testutil.Must(t, err)
				return
			}
			wantFailure(t, err, client.ErrGateUnavailable, "kms:DescribeKey on the key and kms:ListAliases")

			var fixes string
			opts := doctor.Options{Client: client.Config{Address: d.Addresses[0]}, KeyIDs: []string{"alias/sales"}}
			doctor.Run(t.Context(), opts, func(f doctor.Finding) { fixes += f.Fix + "\n" })
			if !strings.Contains(fixes, "kms:DescribeKey and kms:ListAliases") {
				t.Errorf("doctor advises:\n%s", fixes)
			}
		})
	}
}

func TestAListingHidesEveryNameOfADeniedKey(t *testing.T) {
	t.Parallel()
	listed, err := daemontest.Start(t, `
keys:
  - {match: a1, provider: local, key: a}
  - {match: a2, provider: local, key: a}
  - {match: a3, provider: local, key: a}
  - {match: b1, provider: local, key: b}
  - {match: b2, provider: local, key: b}
  - {match: b3, provider: local, key: b}
policy:
  rules:
    - {users: ["*"], keys: ["a*", b1, b3], actions: [list, unwrap]}
    - {users: ["*"], keys: [a2], actions: [unwrap], effect: deny}`).Client().ListKeys(t.Context())
	if err != nil || len(listed) != 2 || listed[0].KeyID != "b1" || listed[1].KeyID != "b3" {
		t.Errorf("got %v, %v; want b1 and b3", listed, err)
	}
}
