package e2e_test

import (
	"slices"
	"testing"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

func TestDescribeThroughAHubNeedsNoRightToUnwrap(t *testing.T) {
	t.Parallel()
	hub := daemontest.Start(t, `policy: {rules: [{users: ["uid:$UID"], keys: [a], actions: [wrap]}]}`)
	c := daemontest.Start(t, behind(hub)).Client()
	key, err := c.WrapKey(t.Context(), client.WrapRequest{KeyID: "a", Plaintext: rawKey})
	testutil.Must(t, err)
	wantError(t, errOf(reopen(t.Context(), c, "a", key)), client.ErrDenied)
	wantError(t, errOf(c.DescribeKey(t.Context(), client.DescribeRequest{KeyID: "b"})), client.ErrDenied)

	got, err := c.DescribeKey(t.Context(), client.DescribeRequest{KeyID: "a", Wrapped: key.Wrapped})
	want := client.Description{Provider: "hub/local", MasterKey: "a", Version: 1}
	if err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	fingerprint := audit.Fingerprint(key.Wrapped)
	if !slices.ContainsFunc(hub.Audit(), func(line audit.Line) bool {
		return line.Operation == "describe" && line.Outcome == "OK" && line.Fingerprint == fingerprint
	}) {
		t.Errorf("the hub did not audit it: %+v", hub.Audit())
	}
}

func TestPurgeOfOneKeyLeavesTheOthersCached(t *testing.T) {
	t.Parallel()
	hub := daemontest.Start(t, longTTL)
	sidecar := daemontest.Start(t, longTTL+behind(hub))
	c := sidecar.Client()
	for _, keyID := range []string{"a", "b", "b"} {
		testutil.Must(t, errOf(reopen(t.Context(), c, keyID, generate(t, c, client.GenerateRequest{KeyID: keyID}))))
	}
	for _, d := range []*daemontest.Daemon{hub, sidecar} {
		purged, err := d.Client().PurgeKey(t.Context(), "b")
		testutil.Must(t, err)
		lines := d.Audit()
		if last := lines[len(lines)-1]; last.Operation != "purge" || last.KeyID != "b" {
			t.Errorf("the audit line is %+v", last)
		}
		status, err := d.Client().Status(t.Context())
		testutil.Must(t, err)
		if left := status.GetCache().GetEntries(); purged.Entries != 2 || left != 1 {
			t.Errorf("wiped %d keys and left %d; want 2 and 1", purged.Entries, left)
		}
	}
}
