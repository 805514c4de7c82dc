package e2e_test

import (
	"testing"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
	"github.com/keyberg/keyberg/internal/testing/vaulttest"
)

func TestFreshUnwrapPassesTheCachesOfSidecarAndHub(t *testing.T) {
	t.Parallel()
	vault := vaulttest.StartUncounted(t)
	hub := daemontest.Start(t, longTTL+onVault(vault.Address, vault.LeastPrivilegeToken()))
	c := daemontest.Start(t, longTTL+behind(hub)).Client()
	for _, mode := range modes {
		keyID := string(mode)
		vault.CreateKey(keyID)
		key := generate(t, c, client.GenerateRequest{KeyID: keyID, Mode: mode})
		cached := client.UnwrapRequest{KeyID: keyID, Wrapped: key.Wrapped}
		fresh := client.UnwrapRequest{KeyID: keyID, Wrapped: key.Wrapped, Fresh: true}
		testutil.Must(t, errOf(c.UnwrapKey(t.Context(), fresh)))

		vault.Write("transit/keys/"+keyID+"/rotate", map[string]any{})
		vault.Write("transit/keys/"+keyID+"/config", map[string]any{"min_decryption_version": 2})
		testutil.Must(t, errOf(c.UnwrapKey(t.Context(), cached)))
		results, err := c.BatchUnwrapKeys(t.Context(), []client.UnwrapRequest{fresh})
		testutil.Must(t, err)
		wantError(t, results[0].Err, client.ErrKeyDisabled)
		wantError(t, errOf(c.UnwrapKey(t.Context(), fresh)), client.ErrKeyDisabled)
		wantError(t, errOf(c.UnwrapKey(t.Context(), cached)), client.ErrKeyDisabled)
	}
}
