//go:build !linux

package atomicfile

import "os"

func copyACL(*os.File, string) error { return nil }
