package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Resolve returns the path that replacing path would write: the regular file
// that it leads to, or path itself if nothing is there.
//
// A link that leads nowhere is refused, since its file may be on a volume that
// is not mounted.
func Resolve(path string) (string, error) {
	if vacant(path) == nil {
		return path, nil
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && path != "":
		err = errors.New("a symbolic link to a missing file")
	case err == nil && !info.Mode().IsRegular():
		err = errors.New("not a regular file")
	case err == nil:
		return filepath.EvalSymlinks(path)
	}
	return "", pathError("open", path, err)
}

// vacant returns nil if a new file could take the name path.
func vacant(path string) error {
	_, err := os.Lstat(path)
	switch {
	case err == nil:
		return fs.ErrExist
	case errors.Is(err, fs.ErrNotExist) && path != "":
		return nil
	}
	return err
}

// MakeFolder makes the missing folders on the way to the file at path, so that
// they survive a power cut as the file will.
func MakeFolder(path string, perm fs.FileMode) error {
	folder := folderOf(path)
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	folder = strings.TrimRight(folder, "/")
	if err := MakeFolder(folder, perm); err != nil {
		return err
	}
	if err := os.Mkdir(folder, perm); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(folderOf(folder))
}

// folderOf ends in a slash. Unlike filepath.Dir it keeps "..", which after a
// link does not mean the folder before it.
func folderOf(path string) string {
	if folder, _ := filepath.Split(path); folder != "" {
		return folder
	}
	return "./"
}

// syncFolder passes over a folder that may not be read, and a file system that
// cannot sync one: nothing more can be done for those.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err == nil {
		defer folder.Close()
		err = folder.Sync()
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}
