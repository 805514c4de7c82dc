package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keyberg/keyberg/client"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

const messageSize = 256 << 10

// streams pits sealed streams against a bare gRPC echo of the same bytes. The
// output of each goes to memory, and is checked once the clock has stopped.
func (r *rig) streams(size int) []contender {
	plaintext := make([]byte, size)
	rand.Read(plaintext)
	// Written to once, so that no turn pays for faulting the pages in.
	newBuffer := func() *bytes.Buffer { return bytes.NewBuffer(bytes.Repeat([]byte{1}, size+1<<20)) }
	sealed, output := newBuffer(), newBuffer()

	turn := func(out *bytes.Buffer, run func() error) func() (float64, error) {
		return func() (float64, error) {
			out.Reset()
			start := time.Now()
			err := run()
			rate := float64(size) / 1e6 / time.Since(start).Seconds()
			// What encrypt wrote is checked by decrypt, whose turn is next.
			if err == nil && out == output && !bytes.Equal(out.Bytes(), plaintext) {
				err = errors.New("the wrong bytes came back")
			}
			return rate, err
		}
	}
	return []contender{
		{name: "keyberg encrypt", turn: turn(sealed, func() error { return r.encrypt(r.keyberg, sealed, bytes.NewReader(plaintext)) })},
		{name: "keyberg decrypt", turn: turn(output, func() error { return r.decrypt(r.keyberg, output, bytes.NewReader(sealed.Bytes())) })},
		{name: "gRPC echo", peer: true, turn: turn(output, func() error { return r.echo(output, plaintext) })},
	}
}

func (r *rig) encrypt(c *client.Client, dst io.Writer, src io.Reader) error {
	w, err := c.Encrypt(r.ctx, dst, client.Sealed{KeyID: keyID})
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := io.Copy(w, src); err != nil {
		return err
	}
	return w.Close()
}

func (r *rig) decrypt(c *client.Client, dst io.Writer, src io.Reader) error {
	plaintext, err := c.Decrypt(r.ctx, src, client.Sealed{})
	if err != nil {
		return err
	}
	defer plaintext.Close()
	_, err = io.Copy(dst, plaintext)
	return err
}

func (r *rig) echo(dst *bytes.Buffer, src []byte) error {
	group, ctx := errgroup.WithContext(r.ctx)
	stream, err := pb.NewStreamServiceClient(r.peer).Encrypt(ctx)
	if err != nil {
		return err
	}
	group.Go(func() error {
		for ; len(src) > 0; src = src[min(messageSize, len(src)):] {
			if err := stream.Send(&pb.EncryptRequest{Part: &pb.EncryptRequest_Data{Data: src[:min(messageSize, len(src))]}}); err != nil {
				return err
			}
		}
		return stream.CloseSend()
	})
	group.Go(func() error {
		for {
			resp, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			dst.Write(resp.GetData())
		}
	})
	return group.Wait()
}

// peakMemory pipes size bytes through Encrypt and Decrypt on a new daemon, and
// returns the most memory that the daemon ever had resident. It needs Linux.
func (r *rig) peakMemory(size int64) int64 {
	c, pid := r.startDaemon()
	sent, received := crc32.NewIEEE(), crc32.NewIEEE()
	pipeOut, pipeIn := io.Pipe()
	go func() {
		pipeIn.CloseWithError(r.encrypt(c, pipeIn, io.TeeReader(io.LimitReader(new(counter), size), sent)))
	}()
	r.must(r.decrypt(c, received, pipeOut))
	if sent.Sum32() != received.Sum32() {
		r.Fatal("the wrong bytes came back")
	}
	// Not the Maxrss of rusage, which starts from the parent's.
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	r.must(err)
	_, line, _ := bytes.Cut(status, []byte("VmHWM:"))
	var kiB int64
	_, err = fmt.Sscan(string(line), &kiB)
	r.must(err)
	return kiB << 10
}

// A counter is an endless input in which no two reads give the same bytes.
type counter int

func (c *counter) Read(p []byte) (int, error) {
	*c++
	clear(p)
	copy(p, fmt.Sprint(*c))
	return len(p), nil
}
