package tablecli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/app/inventory"
	"github.com/keyberg/keyberg/internal/app/tablecli"
	"github.com/keyberg/keyberg/internal/format/keyfile"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/testing/awstest"
	"github.com/keyberg/keyberg/internal/testing/catalogtest"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/gcptest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
	"github.com/keyberg/keyberg/internal/testing/vaulttest"
)

// noUnwrap is the policy of every daemon here.
const noUnwrap = `policy: {rules: [{users: ["uid:$UID"], keys: ["*"], actions: [wrap, rewrap]}]}` + "\n"

// An estate is a catalog, and the daemon that its tables' keys are wrapped by.
type estate struct {
	*testing.T
	catalog *catalogtest.Catalog
	daemon  *daemontest.Daemon
}

func newEstate(t *testing.T, daemon *daemontest.Daemon) *estate {
	return &estate{t, catalogtest.Start(t), daemon}
}

func (e *estate) wrap(keyID string, mode client.Mode) []byte {
	e.Helper()
	request := client.WrapRequest{KeyID: keyID, Plaintext: testutil.Random(16), Mode: mode}
	key, err := e.daemon.Client().WrapKey(e.Context(), request)
	testutil.Must(e, err)
	return key.Wrapped
}

func kekOf(keyID string, wrapped []byte) map[string]any {
	return map[string]any{
		"key-id": audit.Fingerprint(wrapped), "encrypted-key-metadata": wrapped, "encrypted-by-id": keyID,
		"properties": map[string]string{"KEY_TIMESTAMP": "1"},
	}
}

// put registers a table with a key id, which may be empty, and with these further members in its metadata.
func (e *estate) put(name, keyID string, members map[string]any) (path string) {
	members["format-version"] = 3
	members["table-uuid"] = "uuid"
	if keyID != "" {
		members["properties"] = map[string]string{"encryption.key-id": keyID}
	}
	path = filepath.Join(e.TempDir(), "v1.metadata.json")
	testutil.Must(e, os.WriteFile(path, testutil.Value(json.Marshal(members)), 0o600))
	e.catalog.Register(name, path)
	return path
}

func (e *estate) encrypted(name, keyID string, wrapped ...[]byte) {
	var keks []any
	for _, key := range wrapped {
		keks = append(keks, kekOf(keyID, key))
	}
	e.put(name, keyID, map[string]any{"encryption-keys": keks})
}

func (e *estate) run(flags string) (status int, stdout, stderr string) {
	var out, messages strings.Builder
	args := []string{"keyberg-table", "inventory", "--catalog", e.catalog.URL, "--addr", e.daemon.Addresses[0]}
	con := cmdkit.Console{Stdin: strings.NewReader(""), Stdout: &out, Stderr: &messages}
	status = tablecli.Run(e.Context(), append(args, strings.Fields(flags)...), con)
	return status, out.String(), messages.String()
}

// want checks the status and the words in the text, and that the JSON is whole. It returns the tables.
func (e *estate) want(flags string, wantStatus int, says ...string) []inventory.Table {
	e.Helper()
	status, stdout, stderr := e.run(flags)
	words := strings.Join(strings.Fields(stdout+stderr), " ")
	if status != wantStatus || slices.ContainsFunc(says, func(s string) bool { return !strings.Contains(words, s) }) {
		e.Errorf("%s: got status %d, want %d and %q:\n%s%s", flags, status, wantStatus, says, stdout, stderr)
	}
	if wantStatus == 2 {
		return nil
	}
	var report struct{ Tables []inventory.Table }
	status, stdout, _ = e.run(flags + " --json")
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || status != wantStatus {
		e.Errorf("%s --json: status %d, %v:\n%s", flags, status, err, stdout)
	}
	return report.Tables
}

func (e *estate) rotate(name string) {
	_, err := keyfile.Rotate(e.daemon.Path(daemontest.Keyring), name)
	testutil.Must(e, err)
}

func TestInventoryListsEveryState(t *testing.T) {
	e := newEstate(t, daemontest.Start(t, noUnwrap))
	e.want("", 0, "Tables: none")
	key := e.wrap("a", client.Direct)
	keks := []any{kekOf("a", key)}
	e.put("s.a_plain", "", map[string]any{"snapshots": []any{map[string]any{}}})
	e.encrypted("s.b_sound", "a", key)
	e.put("s.c_partly", "a", map[string]any{"encryption-keys": keks, "snapshots": []any{map[string]any{}}})
	e.put("s.d_lost", "", map[string]any{"encryption-keys": keks})
	e.put("s.deep.er.changed", "b", map[string]any{"encryption-keys": keks})
	e.put("s.e_no_kek", "a", map[string]any{"snapshots": []any{map[string]any{"key-id": "gone"}}})
	var states []string
	for _, table := range e.want("", 0, "s.b_sound encrypted a local 1 "+audit.Fingerprint(key)) {
		states = append(states, string(table.State))
	}
	const want = "plaintext encrypted partly-encrypted key-id-lost key-id-lost kek-lost"
	if got := strings.Join(states, " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	e.want("--key-id a --min-version 1", 3, "a key-encryption key is gone")
	e.daemon.Stop()
	e.want("--wait 0", 3, "s.b_sound encrypted a - unknown", "no answer from the daemon")
}

func TestInventoryReadsTheHeaderOfEncryptedMetadata(t *testing.T) {
	e := newEstate(t, daemontest.Start(t, noUnwrap))
	golden := testutil.Value(filepath.Abs("../../format/tablefile/testdata/v1.metadata.json"))
	e.catalog.Answer("s.t", fmt.Sprintf(`{"metadata-location": %q, "metadata": null}`, golden))
	tables := e.want("", 3, "s.t metadata-encrypted")
	if len(tables) != 1 || len(tables[0].KEKs) == 0 || tables[0].KeyID == "" {
		t.Errorf("got %+v", tables)
	}
}

func TestInventoryNeverSaysYesWrongly(t *testing.T) {
	const config = noUnwrap + `
providers: {local: {type: keyring, path: keyring.json}, twin: {type: keyring, path: keyring.json}}
keys:
  - {match: renamed, provider: local, key: a}
  - {match: twinned, provider: twin, key: a}
  - {match: moved, provider: local, key: b, previous: [{provider: local, key: a}]}
  - {match: "*", provider: local}`
	const ask = "--key-id a --min-version 2"
	for name, test := range map[string]func(e *estate, old []byte){
		"all is rewrapped": func(e *estate, _ []byte) {
			e.want(ask, 0, "s.new encrypted a local 2", "No table of this catalog needs", "ready: 1")
		},
		"one of several KEKs is old": func(e *estate, old []byte) {
			e.encrypted("s.t", "a", e.wrap("a", client.Envelope), old)
			e.want(ask, 1, `it needs version 1 of key "a"`)
			e.want("--key-id a --min-version 1", 0)
			e.want("--key-id b --min-version 1", 0)
		},
		"the catalog serves a key that the file no longer has": func(e *estate, old []byte) {
			keks := []any{kekOf("a", e.wrap("a", client.Direct))}
			rewrapped := e.put("s.t", "a", map[string]any{"encryption-keys": keks})
			const answer = `{"metadata-location": %q, "metadata": {"format-version": 3, "table-uuid": "uuid", %s}}`
			kek := testutil.Value(json.Marshal(kekOf("a", old)))
			e.catalog.Answer("s.t", fmt.Sprintf(answer, rewrapped, `"encryption-keys": [`+string(kek)+`]`))
			e.want(ask, 1, audit.Fingerprint(old)+" blocks")
			e.catalog.Answer("s.t", fmt.Sprintf(answer, rewrapped, `"encryption-keys": 1`))
			e.want(ask, 3, "the catalog's copy")
		},
		"other ids lead to the same master key": func(e *estate, old []byte) {
			for _, keyID := range []string{"renamed", "twinned", "moved", "no-such-key"} {
				e.encrypted("s.t", keyID, old)
				e.want(ask, 1, "blocks: 1")
			}
		},
		"a previous provider": func(e *estate, old []byte) {
			e.encrypted("s.t", "moved", old)
			e.want("--key-id moved --min-version 1", 1, "local(previous)", `key "a" of the previous provider "local"`)
		},
		"the key id is lost": func(e *estate, old []byte) {
			e.put("s.t", "", map[string]any{"encryption-keys": []any{kekOf("a", old)}})
			e.want(ask, 1, "key-id-lost")
		},
		"a key does not open": func(e *estate, _ []byte) {
			e.encrypted("s.t", "a", []byte("damaged"))
			e.want(ask, 3, "BAD_CIPHERTEXT")
		},
		"an empty key is not taken for the newest": func(e *estate, _ []byte) {
			e.encrypted("s.t", "a", []byte{})
			e.want(ask, 3, "unreadable")
		},
		"a table is refused": func(e *estate, old []byte) {
			e.catalog.Refuse("", "s.other")
			e.want(ask, 3, "s.other unreadable")
			e.encrypted("s.t", "a", old)
			e.want(ask, 1)
		},
		"a namespace is refused": func(e *estate, old []byte) {
			e.encrypted("hidden.t", "a", old)
			e.catalog.Refuse("", "hidden")
			e.want(ask, 3, "hidden.* unreadable")
			e.want("", 3)
		},
		"the question is mistyped": func(e *estate, _ []byte) {
			testutil.Must(e, keyfile.Create(e.daemon.Path(daemontest.Keyring), "unused"))
			e.want("--key-id unused --min-version 1", 3, `no table of this catalog is under key "unused"`)
			e.want("--key-id typo --min-version 1", 3, "KEY_NOT_FOUND")
			e.want("--key-id a --min-version 3", 3, "wraps under version 2")
			e.want("--key-id a --key-id b --min-version 1", 2, "--key-id is given more than once")
			e.want(ask+" --catalog "+e.catalog.URL, 2, "--catalog is given more than once")
			e.want("--key-id a", 2, "go together")
			e.want("--min-version 2", 2, "go together")
			e.want("--key-id a --min-version 0", 2, "from 1")
		},
		"names stay text": func(e *estate, old []byte) {
			e.encrypted("s.a b\x1b[2J\u202e", "x\u202e y", old)
			for _, flags := range []string{ask, ask + " --json"} {
				status, stdout, stderr := e.run(flags)
				if status != 1 || strings.ContainsAny(stdout+stderr, "\x1b\u202e") {
					e.Errorf("status %d: %q", status, stdout+stderr)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEstate(t, daemontest.Start(t, config))
			old := e.wrap("a", client.Direct)
			e.rotate("a")
			e.encrypted("s.new", "a", e.wrap("a", client.Direct))
			e.encrypted("s.other", "b", e.wrap("b", client.Direct))
			test(e, old)
		})
	}
}

func TestInventoryOnVaultThroughAHub(t *testing.T) {
	vault := vaulttest.StartUncounted(t)
	hub := daemontest.Start(t, noUnwrap+fmt.Sprintf("providers: {vault: {type: vault, address: %q, token: %q}}",
		vault.Address, vault.LeastPrivilegeToken()))
	e := newEstate(t, daemontest.Start(t,
		fmt.Sprintf("providers: {hub: {type: upstream, address: %q}}", hub.Addresses[0])))
	rotate := func(key string) { vault.Write("transit/keys/"+key+"/rotate", map[string]any{}) }
	vault.CreateKey("sales")
	vault.CreateKey("hr")
	// Another key's versions lie both below and above those that this one has.
	first := e.wrap("hr", client.Direct)
	rotate("hr")
	rotate("hr")
	e.encrypted("hr.pay", "hr", first, e.wrap("hr", client.Direct))
	old := e.wrap("sales", client.Envelope)
	e.encrypted("sales.orders", "sales", old)
	rotate("sales")

	const ask = "--key-id sales --min-version 2"
	e.want(ask, 1, "sales.orders encrypted sales hub/vault 1 "+audit.Fingerprint(old)+" blocks")
	rewrapped, err := e.daemon.Client().RewrapKey(t.Context(), client.RewrapRequest{KeyID: "sales", Wrapped: old})
	testutil.Must(t, err)
	e.encrypted("sales.orders", "sales", rewrapped)
	e.want(ask, 0, "hub/vault 2")
	vault.Write("transit/keys/sales/config", map[string]any{"min_decryption_version": 2})
	e.want(ask, 0, "hub/vault 3", "unrelated")
	e.encrypted("sales.forgotten", "sales", old)
	e.want(ask, 1, "already retired")
}

func TestInventoryOnAWS(t *testing.T) {
	aws := awstest.Start(t)
	current, former := aws.CreateKey(t), aws.CreateKey(t)
	aws.Alias(t, "alias/sales", current)
	e := newEstate(t, daemontest.Start(t, noUnwrap+fmt.Sprintf(`
providers: {aws: {type: awskms, region: %s, endpoint: %q}}
keys: [{match: alias/sales, provider: aws, previous: [{provider: aws, key: %q}]}, {match: "*", provider: aws}]`,
		awstest.Region, aws.Endpoint, former)))
	e.encrypted("s.by_id", current, e.wrap(current, client.Direct))
	e.want("", 0, "aws unknown")
	e.want("--key-id alias/sales --min-version 1", 0, "ready: 1")
	e.want("--key-id alias/sales --min-version 2", 3, "tells no version")
	e.encrypted("s.old", "alias/sales", e.wrap(former, client.Direct))
	e.want("--key-id alias/sales --min-version 1", 1, "previous provider")
}

func TestInventoryOnGoogle(t *testing.T) {
	kms := gcptest.Start(t)
	key := kms.CreateKey(t)
	e := newEstate(t, daemontest.Start(t,
		noUnwrap+fmt.Sprintf("providers: {gcp: {type: gcpkms, endpoint: %q, insecure: true}}", kms.Endpoint)))
	e.encrypted("s.t", key, e.wrap(key, client.Direct))
	kms.Rotate(t, key)
	ask := "--min-version 2 --key-id " + key
	e.want(ask, 3, "gcp unknown", "does not tell its version")
	e.encrypted("s.t", key, e.wrap(key, client.Direct))
	e.want(ask, 0, "gcp 2")
}

func TestInventoryWaitsForItsQuota(t *testing.T) {
	daemon := daemontest.New(t, noUnwrap+"resource_groups: {file: groups.json}")
	const groups = `{"selectors": [{"group": "all"}],
		"rootGroups": [{"name": "all", "hardConcurrencyLimit": 20, "requestsPerSecond": 10}]}`
	testutil.Must(t, os.WriteFile(daemon.Path("groups.json"), []byte(groups), 0o600))
	daemon.Start()
	e := newEstate(t, daemon)
	key := e.wrap("a", client.Direct)
	for i := range 20 {
		e.encrypted(fmt.Sprintf("s.t%02d", i), "a", key)
	}
	tables := e.want("--key-id a --min-version 1", 0, "ready: 20")
	if !slices.IsSortedFunc(tables, func(a, b inventory.Table) int { return strings.Compare(a.Name, b.Name) }) {
		t.Errorf("the tables are out of order: %+v", tables)
	}
}

func TestInventoryNamesTablesThatShareAKey(t *testing.T) {
	e := newEstate(t, daemontest.Start(t, noUnwrap))
	first, second := e.wrap("a", client.Direct), e.wrap("a", client.Direct)
	e.encrypted("sales.orders", "a", first, second)
	e.encrypted("scratch.copy", "a", first, second)
	e.encrypted("sales.other", "a", e.wrap("a", client.Direct))
	e.want("", 0, "These tables share a key: sales.orders, scratch.copy. Each withholds")
	var report struct{ Summary inventory.Summary }
	_, stdout, _ := e.run("--json")
	testutil.Must(t, json.Unmarshal([]byte(stdout), &report))
	if got := fmt.Sprint(report.Summary.Shared); got != "[[sales.orders scratch.copy]]" {
		t.Errorf("got %s in %s", got, stdout)
	}
}
