// Package pebblefs is the file system that Pebble is opened on.
package pebblefs

import (
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// MaxOpenFiles is how many a database may keep open, beside a few for its logs and compactions.
const MaxOpenFiles = 128

// Ordered returns base, or the real disk if that is nil, with one addition. Pebble
// names its manifest in a marker file, and syncs their directory only after it has
// made both. A power cut in between may keep the marker alone, and then the
// database never opens. So the directory is synced before a marker is made.
func Ordered(base vfs.FS) vfs.FS {
	if base == nil {
		base = vfs.Default
	}
	return ordered{base}
}

type ordered struct{ vfs.FS }

func (fs ordered) Unwrap() vfs.FS { return fs.FS }

func (fs ordered) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasPrefix(fs.PathBase(name), "marker.") {
		dir, err := fs.OpenDir(fs.PathDir(name))
		if err != nil {
			return nil, err
		}
		if err := errors.Join(dir.Sync(), dir.Close()); err != nil {
			return nil, err
		}
	}
	return fs.FS.Create(name, category)
}
