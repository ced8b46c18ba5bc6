package rig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func (r *Rig) nodeDir() string { return filepath.Join(r.dir, "node") }

// StartNode starts the node on the data that it had when it was killed.
func (r *Rig) StartNode(ctx context.Context) error {
	node, err := r.serve(ctx, "node", r.nodeArgs)
	if err != nil {
		return err
	}
	if r.node = node; r.cluster == nil {
		r.api.Store(node)
	}
	return nil
}

// KillNode ends the node with SIGKILL. On one machine, the API goes with it.
func (r *Rig) KillNode() (err error) {
	r.used, err = r.NodeUsage()
	r.node.stop(os.Kill)
	return err
}

// NodeUsage covers the node's whole process. CPU and peak go on across restarts.
func (r *Rig) NodeUsage() (Usage, error) {
	u, err := usageOf(r.node.cmd.Process.Pid)
	r.used.PeakRSSBytes = max(r.used.PeakRSSBytes, u.PeakRSSBytes)
	u.CPU, u.PeakRSSBytes = u.CPU+r.used.CPU, r.used.PeakRSSBytes
	return u, err
}

// NodeDiskBytes returns the size of the files in the node's data directory.
func (r *Rig) NodeDiskBytes() (total int64, err error) {
	err = filepath.WalkDir(r.nodeDir(), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				total += info.Size()
			}
		}
		if errors.Is(err, fs.ErrNotExist) { // compacted away since it was listed
			return nil
		}
		return err
	})
	return total, err
}

// NodeMetric adds up the node's series of a name, which may include labels. A
// counter that has yet to count may be absent, which gives zero.
func (r *Rig) NodeMetric(ctx context.Context, name string) (int, error) {
	page, err := r.call(ctx, http.MethodGet, r.node.ops+"/metrics", "", nil)
	if err != nil {
		return 0, err
	}
	return sumSeries(string(page), name)
}

func sumSeries(page, name string) (sum int, err error) {
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			return 0, fmt.Errorf("metric %s: %w", name, err)
		}
		sum += int(value)
	}
	return sum, nil
}

// ProfileNode writes a CPU profile of the next d, in whole seconds, to path.
func (r *Rig) ProfileNode(ctx context.Context, d time.Duration, path string) error {
	url := fmt.Sprintf("%s/debug/pprof/profile?seconds=%d", r.node.ops, max(int(d.Seconds()), 1))
	profile, err := r.request(ctx, d+callTimeout, http.MethodGet, url, "", nil)
	if err != nil {
		return err
	}
	return os.WriteFile(path, profile, 0o644)
}
