package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/client/clienttest"
)

// check stands in for a program's own error handling.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// connect starts a daemon with the master key "orders". A real program calls
// client.New(client.Config{}) alone, which finds the daemon that runs beside it.
func connect() (c *client.Client, stop func()) {
	daemon, err := clienttest.Start("orders")
	check(err)
	c, err = client.New(client.Config{Address: daemon.Address})
	check(err)
	return c, func() { check(errors.Join(c.Close(), daemon.Close())) }
}

func Example() {
	daemon, err := clienttest.Start("orders")
	check(err)
	defer daemon.Close()
	c, err := client.New(client.Config{Address: daemon.Address})
	check(err)
	defer c.Close()
	ctx := context.Background()

	// Encrypt with key.Plaintext, and store key.Wrapped beside the data.
	key, err := c.GenerateKey(ctx, client.GenerateRequest{KeyID: "orders", AAD: []byte("part-0")})
	check(err)

	again, err := c.UnwrapKey(ctx, client.UnwrapRequest{KeyID: "orders", Wrapped: key.Wrapped, AAD: []byte("part-0")})
	check(err)
	fmt.Println(len(again.Plaintext), bytes.Equal(again.Plaintext, key.Plaintext))
	// Output: 32 true
}

func ExampleClient_BatchUnwrapKeys() {
	c, stop := connect()
	defer stop()
	ctx := context.Background()
	key, err := c.GenerateKey(ctx, client.GenerateRequest{KeyID: "orders", Mode: client.Envelope})
	check(err)

	results, err := c.BatchUnwrapKeys(ctx, []client.UnwrapRequest{
		{KeyID: "orders", Wrapped: key.Wrapped},
		{KeyID: "orders", Wrapped: key.Wrapped, AAD: []byte("another aad")},
	})
	check(err)
	fmt.Println(len(results[0].Key.Plaintext), results[0].Err)
	fmt.Println(errors.Is(results[1].Err, client.ErrBadCiphertext))
	// Output:
	// 32 <nil>
	// true
}

func ExampleClient_Encrypt() {
	c, stop := connect()
	defer stop()
	ctx := context.Background()

	var file bytes.Buffer
	w, err := c.Encrypt(ctx, &file, client.Sealed{KeyID: "orders"})
	check(err)
	defer w.Abort()
	_, err = io.Copy(w, strings.NewReader("attack at dawn"))
	check(err)
	check(w.Close())

	// A sealed file names its own master key.
	r, err := c.Decrypt(ctx, &file, client.Sealed{})
	check(err)
	defer r.Close()
	_, err = io.Copy(os.Stdout, r)
	check(err)
	// Output: attack at dawn
}

func ExampleClient_DecryptAt() {
	c, stop := connect()
	defer stop()
	ctx := context.Background()
	var file bytes.Buffer
	w, err := c.Encrypt(ctx, &file, client.Sealed{KeyID: "orders"})
	check(err)
	_, err = io.WriteString(w, "attack at dawn")
	check(errors.Join(err, w.Close()))

	r := c.DecryptAt(ctx, bytes.NewReader(file.Bytes()), int64(file.Len()), client.Sealed{})
	size, err := r.Size()
	check(err)
	footer := make([]byte, 4)
	_, err = r.ReadAt(footer, size-4)
	check(err)
	fmt.Println(size, string(footer))
	// Output: 14 dawn
}
