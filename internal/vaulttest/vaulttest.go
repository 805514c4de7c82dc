// Package vaulttest runs a real Vault on loopback for the length of a test.
//
// [Start] finds the program by $KEYBERG_TEST_VAULT, or else as vault on PATH.
// Without it the test is skipped, or fails if $CI or $KEYBERG_TEST_SERVERS is
// set.
package vaulttest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Policy is all that keyberg needs from Vault.
const Policy = `path "transit/encrypt/*" { capabilities = ["update"] }
path "transit/decrypt/*" { capabilities = ["update"] }
path "transit/keys"      { capabilities = ["list"] }
`

// A Server is a Vault in dev mode, with a transit engine at "transit". Its
// methods fail the test that started it when Vault refuses them.
type Server struct {
	Address string // http://127.0.0.1:PORT
	Token   string // the root token

	t        TB
	client   *http.Client
	auditLog string
}

// TB is the part of testing.TB that is needed here, so that a benchmark program
// can stand in for a test.
type TB interface {
	Helper()
	Fatal(args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	Cleanup(func())
	TempDir() string
	Context() context.Context
}

// Start returns a running Vault that ends with the test.
func Start(t TB) *Server {
	t.Helper()
	s := StartUncounted(t)
	s.Write("sys/audit/file", map[string]any{"type": "file", "options": map[string]any{"file_path": s.auditLog}})
	return s
}

// StartUncounted is [Start] without the audit log, which [Server.Calls] needs
// and which slows Vault down.
func StartUncounted(t TB) *Server {
	t.Helper()
	program := find(t)
	dir := t.TempDir()
	s := &Server{
		t:        t,
		client:   &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute},
		auditLog: filepath.Join(dir, "audit.log"),
	}
	s.launch(program, dir)
	s.Write("sys/mounts/transit", map[string]any{"type": "transit"})
	return s
}

// CreateKey makes a transit key of Vault's default type.
func (s *Server) CreateKey(name string) {
	s.t.Helper()
	s.Write("transit/keys/"+name, nil)
}

// Rotate adds a version to a transit key.
func (s *Server) Rotate(name string) {
	s.t.Helper()
	s.Write("transit/keys/"+name+"/rotate", nil)
}

// LeastPrivilegeToken returns a new token that has [Policy] alone.
func (s *Server) LeastPrivilegeToken() string {
	s.t.Helper()
	return s.TokenWith(Policy)
}

// TokenWith returns a new token that has the given policy alone.
func (s *Server) TokenWith(policy string) string {
	s.t.Helper()
	name := randomName()
	s.Write("sys/policies/acl/"+name, map[string]any{"policy": policy})
	reply := s.write("auth/token/create", map[string]any{"policies": []string{name}, "no_default_policy": true})
	return reply.Auth.ClientToken
}

// Write sends body to a path below /v1/ as root, and returns the reply's data.
func (s *Server) Write(path string, body map[string]any) map[string]any {
	s.t.Helper()
	return s.write(path, body).Data
}

// Calls returns how many requests the transit engine has had, failed ones and
// the test's own included. It counts them in Vault's audit log.
func (s *Server) Calls() int {
	s.t.Helper()
	log, err := os.ReadFile(s.auditLog)
	if err != nil {
		s.t.Fatal(err)
	}
	calls := 0
	// A last line without its end is still being written.
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var entry struct {
			Type    string
			Request struct{ Path string }
		}
		if err := json.Unmarshal(line, &entry); err != nil {
			s.t.Fatalf("vault's audit log: %v", err)
		}
		if entry.Type == "request" && strings.HasPrefix(entry.Request.Path, "transit/") {
			calls++
		}
	}
	return calls
}

type reply struct {
	Data map[string]any
	Auth struct {
		ClientToken string `json:"client_token"`
	}
}

func (s *Server) write(path string, body map[string]any) reply {
	s.t.Helper()
	r, err := s.call(http.MethodPost, path, body)
	if err != nil {
		s.t.Fatalf("vault write %s: %v", path, err)
	}
	return r
}

func (s *Server) call(method, path string, body map[string]any) (r reply, err error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return r, err
	}
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.Address+"/v1/"+path, bytes.NewReader(encoded))
	if err != nil {
		return r, err
	}
	request.Header.Set("X-Vault-Token", s.Token)
	response, err := s.client.Do(request)
	if err != nil {
		return r, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil || response.StatusCode == http.StatusNoContent:
		return r, err
	case response.StatusCode != http.StatusOK:
		return r, fmt.Errorf("%s: %s", response.Status, answer)
	}
	err = json.Unmarshal(answer, &r)
	return r, err
}
