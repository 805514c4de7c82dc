package main

import (
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"keyberg": main})
}

// TestScripts runs testdata/*.txtar. The commands that it adds to testscript's
// own are described at their functions.
func TestScripts(t *testing.T) {
	// Under nohup, the scripts' processes would inherit an ignored SIGHUP.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup:               setup,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":  command(exits),
			"start":  command(start),
			"feed":   command(feed),
			"signal": command(sendSignal),
			"reap":   command(reap),
			"await":  command(await),
			"random": command(random),
			"splice": command(splice),
			"flip":   command(flip),
			"field":  command(field),
			"perm":   command(perm),
		},
	})
}

// setup gives a script a home of its own, and so its own default socket and
// keyring. $WORK is too long for a socket's path.
func setup(env *testscript.Env) error {
	home, err := os.MkdirTemp("/tmp", "kb")
	if err != nil {
		return err
	}
	env.Defer(func() { _ = os.RemoveAll(home) })
	env.Setenv("HOME", home)
	env.Setenv("XDG_RUNTIME_DIR", filepath.Join(home, "run"))
	env.Setenv("XDG_DATA_HOME", filepath.Join(home, "data"))
	env.Setenv("SOCKET", filepath.Join(home, "run/keyberg/keyberg.sock"))
	env.Setenv("KEYRING", filepath.Join(home, "data/keyberg/keyring.json"))
	env.Setenv("UID", strconv.Itoa(os.Getuid()))
	env.Setenv("GORACE", "atexit_sleep_ms=0")
	env.Values[processesKey{}] = map[string]*process{}
	return nil
}

func command(run func(ts *testscript.TestScript, args []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		run(ts, args)
	}
}

func atoi(ts *testscript.TestScript, text string) int {
	n, err := strconv.Atoi(text)
	ts.Check(err)
	return n
}
