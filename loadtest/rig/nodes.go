package rig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// TotalUsage adds up the nodes' CPU. The memory is that of the largest.
func TotalUsage(nodes []*Node) (all Usage, err error) {
	for _, n := range nodes {
		u, err := n.Usage()
		if err != nil {
			return all, err
		}
		all = Usage{all.CPU + u.CPU, max(all.RSSBytes, u.RSSBytes), max(all.PeakRSSBytes, u.PeakRSSBytes)}
	}
	return all, nil
}

// NodeDiskBytes returns the size of the files in the first node's data directory.
func (r *Rig) NodeDiskBytes() (total int64, err error) {
	err = filepath.Walk(r.Nodes[0].dir, func(_ string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) { // compacted away since it was listed
			return nil
		}
		if err == nil && !info.IsDir() {
			total += info.Size()
		}
		return err
	})
	return total, err
}

// ProfileNode writes a CPU profile of the first node's next d, in whole seconds, to path.
func (r *Rig) ProfileNode(ctx context.Context, d time.Duration, path string) error {
	url := fmt.Sprintf("%s/debug/pprof/profile?seconds=%d", r.Nodes[0].server.ops, max(int(d.Seconds()), 1))
	profile, err := r.request(ctx, d+callTimeout, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	return os.WriteFile(path, profile, 0o644)
}
