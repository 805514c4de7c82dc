package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/keyberg/keyberg/internal/lake"
)

// namesAtOnce bounds the memory that a large folder takes.
const namesAtOnce = 1000

func (s *storage) openLocal(path string) (lake.Object, error) {
	// Without O_NONBLOCK, opening a FIFO waits for a writer.
	f, err := s.openFile(path, os.O_RDONLY|syscall.O_NONBLOCK)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = fmt.Errorf("%s is a folder, not a file; a table is named by its current metadata/*.metadata.json", path)
	case !info.Mode().IsRegular():
		err = fmt.Errorf("%s is a pipe or a device; give a regular file", path)
	default:
		return localFile{f, info.Size()}, nil
	}
	return nil, errors.Join(err, f.Close())
}

type localFile struct {
	*os.File
	size int64
}

func (f localFile) Size() int64 { return f.size }

// A localListing follows links, as Open does. Its top ends in a slash.
type localListing struct {
	files *storage
	top   string
	deep  bool
	each  visit
}

// read lists top+part, which lies within the folders above.
func (l localListing) read(ctx context.Context, part string, above []fs.FileInfo) error {
	folder, err := l.files.openFile(l.top+part, os.O_RDONLY|syscall.O_NONBLOCK)
	if errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("%s is not a folder: %w", l.top+part, fs.ErrNotExist)
	} else if err != nil {
		return err
	}
	defer folder.Close()
	self, err := folder.Stat()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(above, func(other fs.FileInfo) bool { return os.SameFile(self, other) }) {
		// A link leads back to a folder that is being listed.
		return nil
	}
	above = append(above, self)
	for ctx.Err() == nil {
		names, err := folder.Readdirnames(namesAtOnce)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			// What was deleted meanwhile is left out, and so is a link to nothing in a deep listing.
			if err := l.add(ctx, part+name, above); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return ctx.Err()
}

func (l localListing) add(ctx context.Context, name string, above []fs.FileInfo) error {
	info, err := os.Stat(l.top + name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !l.deep && isLink(l.top+name):
		// It may lead to a volume that is not mounted. Whoever enters it learns that it is missing.
		return l.each(lake.Entry{Path: name, IsFolder: true})
	case err != nil:
		return err
	case info.IsDir() && l.deep:
		return l.read(ctx, name+"/", above)
	case info.IsDir():
		return l.each(lake.Entry{Path: name, IsFolder: true})
	case info.Mode().IsRegular():
		return l.each(lake.Entry{Path: name, Size: info.Size(), Modified: info.ModTime()})
	}
	return nil
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}
