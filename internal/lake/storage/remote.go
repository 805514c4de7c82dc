package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/keyberg/keyberg/internal/base/pause"
)

const (
	// A file is fetched in blocks, so a small one takes a single request.
	blockSize = 1 << 20
	// keptBlocks bounds the memory of an open file.
	keptBlocks = 16
	// aheadBlocks are fetched in the background for one who reads in order.
	aheadBlocks = 3

	requestTimeout = 2 * time.Minute
	attempts       = 3
	// idleConnections lets parallel readers keep theirs.
	idleConnections = 64
)

// A store is an object store.
type store interface {
	// get takes an HTTP range. Only a missing object, in a bucket that exists, is
	// fs.ErrNotExist. The start of an empty one is errNoSuchRange.
	get(ctx context.Context, bucket, key, byteRange string) (reply, error)
	list(ctx context.Context, q query) (page, error)
}

type reply struct {
	body               io.ReadCloser
	length             int64
	contentRange, etag string
}

var (
	errNoSuchRange = errors.New("the file is shorter than it was")
	errTransient   = errors.New("the store failed")
)

// A block is a part of one version of a file.
type block struct {
	data     []byte
	fileSize int64
	etag     string
}

// A remoteFile serves many small reads from few requests.
type remoteFile struct {
	fetch  func(index int64) (block, error)
	cancel context.CancelFunc
	size   int64
	etag   string

	mu sync.Mutex
	// Each function fetches its block once, however many wait for it.
	blocks *simplelru.LRU[int64, func() (block, error)]
}

func openRemote(ctx context.Context, from store, bucket, key string) (*remoteFile, error) {
	blocks, err := simplelru.NewLRU[int64, func() (block, error)](keptBlocks, nil)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	f := &remoteFile{cancel: cancel, blocks: blocks}
	f.fetch = func(index int64) (block, error) {
		return persist(ctx, func(ctx context.Context) (block, error) {
			return fetchBlock(ctx, from, bucket, key, index*blockSize)
		})
	}
	first, err := f.want(0, false)()
	if err != nil && !errors.Is(err, errNoSuchRange) {
		cancel()
		return nil, err
	}
	f.size, f.etag = first.fileSize, first.etag
	return f, nil
}

// persist gives a request its time limit, and makes it again after a transient failure.
func persist[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	for attempt := 1; ; attempt++ {
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		result, err := request(limited)
		cancel()
		if !errors.Is(err, errTransient) || attempt == attempts {
			return result, err
		}
		if !pause.For(ctx, time.Duration(attempt)*200*time.Millisecond) {
			return result, ctx.Err()
		}
	}
}

func fetchBlock(ctx context.Context, from store, bucket, key string, offset int64) (block, error) {
	r, err := from.get(ctx, bucket, key, fmt.Sprintf("bytes=%d-%d", offset, offset+blockSize-1))
	if err != nil {
		return block{}, err
	}
	defer r.body.Close()
	// A store may answer with the whole of a small file, and no range.
	size, asAsked := r.length, offset == 0
	if r.contentRange != "" {
		span, total, _ := strings.Cut(r.contentRange, "/")
		size, err = strconv.ParseInt(total, 10, 64)
		asAsked = err == nil && strings.HasPrefix(span, fmt.Sprintf("bytes %d-", offset))
	}
	if !asAsked || size < offset {
		return block{}, errors.New("the store did not send the range of bytes that was asked for")
	}
	data := make([]byte, min(blockSize, size-offset))
	if _, err := io.ReadFull(r.body, data); err != nil {
		// The cause is not wrapped, or a broken connection would pass for the end of the file.
		return block{}, fmt.Errorf("%w as it sent the file: %s", errTransient, err.Error())
	}
	return block{data, size, r.etag}, nil
}

// want returns the function that yields a block. With ahead, and if the block
// before has been read, it begins to fetch the next ones.
func (f *remoteFile) want(index int64, ahead bool) func() (block, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	add := func(index int64) func() (block, error) {
		get := sync.OnceValues(func() (block, error) { return f.fetch(index) })
		f.blocks.Add(index, get)
		return get
	}
	get, ok := f.blocks.Get(index)
	if !ok {
		get = add(index)
	}
	if ahead && f.blocks.Contains(index-1) {
		for next := index + 1; next <= index+aheadBlocks && next*blockSize < f.size; next++ {
			if !f.blocks.Contains(next) {
				get := add(next)
				go func() { _, _ = get() }()
			}
		}
	}
	return get
}

func (f *remoteFile) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, errors.New("read at a negative offset")
	}
	for n < len(p) {
		at := offset + int64(n)
		if at >= f.size {
			return n, io.EOF
		}
		b, err := f.want(at/blockSize, true)()
		if err != nil {
			return n, err
		}
		if b.fileSize != f.size || b.etag != f.etag {
			return n, errors.New("the file was replaced while it was read")
		}
		n += copy(p[n:], b.data[at%blockSize:])
	}
	return n, nil
}

func (f *remoteFile) Size() int64 { return f.size }

func (f *remoteFile) Close() error {
	f.cancel()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.blocks.Purge()
	return nil
}
