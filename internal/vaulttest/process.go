package vaulttest

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

func find(t TB) string {
	t.Helper()
	named := os.Getenv("KEYBERG_TEST_VAULT")
	program, err := exec.LookPath(cmp.Or(named, "vault"))
	if err == nil {
		return program
	}
	stop := t.Skipf
	if os.Getenv("CI") != "" || os.Getenv("KEYBERG_TEST_SERVERS") != "" {
		stop = t.Fatalf
	}
	stop("this test needs Vault: %v\ninstall it (micromamba create -p DIR -c conda-forge vault) and set KEYBERG_TEST_VAULT=DIR/bin/vault", err)
	return ""
}

// environment is all that Vault gets. Without these settings, libraries in it
// call cloud metadata addresses and the desktop's bus as they load.
func environment(home string) []string {
	return []string{
		"SNOWFLAKE_DISABLE_PLATFORM_DETECTION=true",
		"SF_DISABLE_MINICORE=true",
		"CHECKPOINT_DISABLE=1",
		"AWS_EC2_METADATA_DISABLED=true",
		"DBUS_SESSION_BUS_ADDRESS=disabled:",
		"HOME=" + home,
		"PATH=" + os.Getenv("PATH"),
	}
}

// supervisor runs its arguments until its standard input ends. That happens
// however the test's process dies, even when no cleanup runs.
const supervisor = `exec 3<&0
"$@" &
server=$!
{ read -r _ <&3; kill -9 $server; } &
wait $server
kill $! 2>/dev/null`

// launch starts Vault and waits until it serves.
func (s *Server) launch(program, dir string) {
	t := s.t
	t.Helper()
	log, err := os.Create(filepath.Join(dir, "vault.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	listen := freeAddress(t)
	s.Address, s.Token = "http://"+listen, randomName()

	cmd := exec.Command("/bin/sh", "-c", supervisor, "sh", program, "server", "-dev", "-dev-no-store-token",
		"-dev-root-token-id="+s.Token, "-dev-listen-address="+listen)
	cmd.Env, cmd.Stdout, cmd.Stderr = environment(dir), log, log
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = lifeline.Close()
		<-exited
	})
	if err := s.await(exited, log.Name()); err != nil {
		output, _ := os.ReadFile(log.Name())
		t.Fatalf("%v\n%s", err, output)
	}
}

// await waits for the root token to work. It asks only once the log shows that
// the port is this Vault's and not another test's.
func (s *Server) await(exited <-chan struct{}, log string) error {
	deadline := time.After(2 * time.Minute)
	for {
		if output, _ := os.ReadFile(log); strings.Contains(string(output), "Root Token:") {
			_, err := s.call(http.MethodGet, "auth/token/lookup-self", nil)
			return err
		}
		select {
		case <-exited:
			return fmt.Errorf("vault for %s exited as it started", s.Address)
		case <-deadline:
			return fmt.Errorf("vault for %s did not start", s.Address)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// freeAddress returns a loopback address whose port is free, and the next one
// too, which Vault takes for its cluster.
func freeAddress(t TB) string {
	t.Helper()
	for range 100 {
		first, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		address := first.Addr().(*net.TCPAddr)
		second, err := net.ListenTCP("tcp", &net.TCPAddr{IP: address.IP, Port: address.Port + 1})
		_ = first.Close()
		if err == nil {
			_ = second.Close()
			return address.String()
		}
	}
	t.Fatal("found no two free ports in a row")
	return ""
}

func randomName() string { return strings.ToLower(rand.Text()) }
