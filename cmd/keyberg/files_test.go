package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// random FILE SIZE writes random bytes.
func random(ts *testscript.TestScript, args []string) {
	data := make([]byte, atoi(ts, args[1]))
	rand.Read(data)
	write(ts, args[0], data)
}

// splice FILE SOURCE:FROM:TO... joins parts of files. An offset may be empty,
// or negative to count from the end.
func splice(ts *testscript.TestScript, args []string) {
	var joined []byte
	for _, part := range args[1:] {
		fields := strings.Split(part, ":")
		data := ts.ReadFile(fields[0])
		from, to := 0, len(data)
		if fields[1] != "" {
			from = offset(ts, fields[1], len(data))
		}
		if fields[2] != "" {
			to = offset(ts, fields[2], len(data))
		}
		joined = append(joined, data[from:to]...)
	}
	write(ts, args[0], joined)
}

// flip FILE SOURCE OFFSET copies a file with one bit changed.
func flip(ts *testscript.TestScript, args []string) {
	data := []byte(ts.ReadFile(args[1]))
	data[offset(ts, args[2], len(data))] ^= 1
	write(ts, args[0], data)
}

// field FILE NAME writes a string from the JSON on the last stdout, as a line.
func field(ts *testscript.TestScript, args []string) {
	var object map[string]string
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &object))
	write(ts, args[0], []byte(object[args[1]]+"\n"))
}

// perm FILE MODE checks a file's permissions.
func perm(ts *testscript.TestScript, args []string) {
	info, err := os.Stat(ts.MkAbs(args[0]))
	ts.Check(err)
	if got := fmt.Sprintf("%o", info.Mode().Perm()); got != args[1] {
		ts.Fatalf("%s has the mode %s, want %s", args[0], got, args[1])
	}
}

func offset(ts *testscript.TestScript, text string, size int) int {
	n := atoi(ts, text)
	if n < 0 {
		return size + n
	}
	return n
}

func write(ts *testscript.TestScript, name string, data []byte) {
	ts.Check(os.WriteFile(ts.MkAbs(name), data, 0o600))
}
