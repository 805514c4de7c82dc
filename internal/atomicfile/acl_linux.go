package atomicfile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// copyACL gives file the access control list of the one at path, or none. In a
// file that has one, the mode's group bits are not the group's own.
func copyACL(file *os.File, path string) error {
	const name = "system.posix_acl_access"
	acl := make([]byte, 64<<10) // the most that an attribute holds
	n, err := unix.Getxattr(path, name, acl)
	if err == nil {
		return unix.Fsetxattr(int(file.Fd()), name, acl[:n], 0)
	}
	if errors.Is(err, unix.ENODATA) {
		// The new file may have got one from its folder.
		err = unix.Fremovexattr(int(file.Fd()), name)
	}
	if errors.Is(err, unix.ENODATA) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
