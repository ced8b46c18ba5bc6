package rig

import (
	"fmt"
	"os"
	"syscall"
)

// mountDisk makes dir a file system of its own, in memory.
func mountDisk(dir string, bytes int64) (unmount func() error, err error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%d,mode=700", bytes)); err != nil {
		return nil, fmt.Errorf("%w: mount a tmpfs: %w", ErrNoDisk, err)
	}
	return func() error { return syscall.Unmount(dir, syscall.MNT_DETACH) }, nil
}
