// Package lake has what its two parts share: package catalog finds a table, and package storage
// fetches the bytes of its files. Start with catalog.Find. It is not API for other programs.
//
// Nothing here parses a table. These packages link neither Arrow nor iceberg-go, so the daemon may import them.
// Their errors name a setting in words, since it may come from a flag or a config file.
package lake

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/keyberg/keyberg/internal/base/wire"
)

// MaxMetadataSize bounds a table's metadata: as stored, unzipped, and in a catalog's answer.
const MaxMetadataSize = 512 << 20

// WhereInsecure tells a user where the setting is that allows plaintext.
const WhereInsecure = "under catalog in a config, or --catalog-insecure on the command line"

// Storage is where a table's files are. It is safe for concurrent use.
type Storage interface {
	// Open takes a path as the table spells it. A missing file is [io/fs.ErrNotExist].
	Open(ctx context.Context, path string) (Object, error)
	// Walk yields the files in a folder at any depth, in no order, and no folders. An error is the last
	// that it yields. A missing folder is [io/fs.ErrNotExist], as is an empty one in an object store.
	Walk(ctx context.Context, folder string) iter.Seq2[Entry, error]
	// List is like Walk, but yields the files and folders that are directly in a folder.
	List(ctx context.Context, folder string) iter.Seq2[Entry, error]
	// Locate returns where a path leads, after any relocation. The spellings of one place give the same text.
	Locate(path string) string
}

// An Entry is a file or a folder in a listing.
type Entry struct {
	// Path begins with the listed folder as the caller spelled it, even if that is relocated.
	Path     string
	IsFolder bool
	// Size and Modified are zero for a folder.
	Size     int64
	Modified time.Time
}

// An Object is an open file. Its ReadAt is safe for concurrent use.
type Object interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// ParsePeer parses the URL of a server that is to be called, and applies the rule for plaintext.
// It allows https, http and otherSchemes.
func ParsePeer(setting, text string, insecure bool, otherSchemes ...string) (*url.URL, error) {
	schemes := slices.Concat(otherSchemes, []string{"https", "http"})
	u, err := url.Parse(text)
	if err != nil || !slices.Contains(schemes, u.Scheme) || u.Hostname() == "" || u.User != nil ||
		strings.ContainsAny(text, "?#,") {
		return nil, fmt.Errorf("%s must be one URL that begins with %s://, and has no password or query",
			setting, strings.Join(schemes, ":// or "))
	}
	if u.Scheme == "https" {
		return u, nil
	}
	if err := wire.CheckPlaintext(u.Host, insecure); err != nil {
		return nil, fmt.Errorf("%s: %w (%s)", setting, err, WhereInsecure)
	}
	return u, nil
}
