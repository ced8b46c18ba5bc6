package diskspace

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

type disk struct {
	vfs.FS
	free int
}

func (d *disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	if d.free < 0 {
		return vfs.DiskUsage{}, errors.New("cannot tell")
	}
	return vfs.DiskUsage{AvailBytes: uint64(d.free)}, nil
}

func TestFullBelowTheLeastUntilATenthAboveIt(t *testing.T) {
	d := new(disk)
	w := Watch{FS: d, MinFreeBytes: 100, Logger: slog.New(slog.DiscardHandler)}
	for _, step := range []struct {
		free int
		full bool
	}{{-1, false}, {100, false}, {99, true}, {50, true}, {-1, true}, {109, true}, {110, false}, {100, false}} {
		d.free = step.free
		if w.Look(); w.Full() != step.full {
			t.Errorf("with %d free, full is %v", step.free, w.Full())
		}
	}
}
