package catalog

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/keyberg/keyberg/internal/base/pause"
)

const (
	// maxRetries is the default of Iceberg's own client.
	maxRetries = 5
	firstWait  = 200 * time.Millisecond
)

var busyStatuses = []int{
	http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
	http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
}

// retry repeats a request while the server is busy or drops the connection, and returns the
// last outcome. It begins no wait that would outlast ctx. The request must be safe to repeat.
func retry(ctx context.Context, send func() (answer, error)) (answer, error) {
	for retries := 0; ; retries++ {
		a, err := send()
		if retries == maxRetries || !slices.Contains(busyStatuses, a.status) && !isDropped(err) {
			return a, err
		}
		wait, told := retryAfter(a.header)
		if !told {
			wait = firstWait << retries
			wait += rand.N(wait / 4) //nolint:gosec // it only keeps callers out of step
		}
		if deadline, ok := ctx.Deadline(); ok && wait >= time.Until(deadline) {
			return a, err
		}
		if !pause.For(ctx, wait) {
			return answer{}, ctx.Err()
		}
	}
}

// isDropped leaves out a connection that was never made, so that a wrong URL fails at once.
func isDropped(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// retryAfter reads the header Retry-After, which has seconds or a date.
func retryAfter(header http.Header) (time.Duration, bool) {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if date, err := http.ParseTime(text); err == nil && time.Until(date) > 0 {
		return time.Until(date), true
	}
	return 0, false
}
