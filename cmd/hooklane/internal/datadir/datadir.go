// Package datadir owns the directory that one Hooklane process keeps its state
// in: it keeps a second process out, and stores small files, such as keys, durably.
//
// The lock is the kernel's, so it ends with the process however that ends. It
// does not reach across machines on a network file system.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"hooklane/internal/durable"
)

const lockFile = "lock"

// Dir is a locked data dir.
type Dir struct {
	path string
	lock *os.File
}

// Open creates the directory if it is missing, and locks it.
func Open(path string) (*Dir, error) {
	if err := durable.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(path, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		lock.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("%s is in use by another Hooklane process; each needs its own", path)
		}
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return &Dir{path: path, lock: lock}, nil
}

// InUse reports whether a process has a directory open. It changes nothing there.
func InUse(path string) bool {
	lock, err := os.Open(filepath.Join(path, lockFile))
	if err != nil {
		return false
	}
	defer lock.Close()
	return errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// Close releases the lock.
func (d *Dir) Close() error { return d.lock.Close() }

// Path returns the path of name in the directory, or with no name its own.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// Has reports whether the directory holds name.
func (d *Dir) Has(name string) bool {
	_, err := os.Stat(d.Path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// ReadLine returns what WriteLine or a text editor saved.
func (d *Dir) ReadLine(name string) (string, error) {
	text, err := os.ReadFile(d.Path(name))
	if err != nil {
		return "", err
	}
	line := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if line == "" {
		return "", fmt.Errorf("%s is empty", d.Path(name))
	}
	return line, nil
}

// WriteLine saves a file for its owner's eyes only. A power cut leaves all of it
// or none, and once WriteLine has returned, all of it.
func (d *Dir) WriteLine(name, line string) error {
	return durable.WriteFile(d.Path(name), []byte(line+"\n"), 0o600)
}
