package rig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"hooklane/loadtest/sites"
)

// Node is a data directory, and the process that runs on it at times. Each is
// for one goroutine at a time, but for Usage.
type Node struct {
	Name string

	rig    *Rig
	dir    string
	site   *sites.Site // nil unless the rig has a network
	frozen bool

	mu     sync.Mutex // held to change server, and by Usage
	server *server    // nil while it is down
	used   Usage      // the CPU of its earlier processes, and the highest peak
}

// Start returns once the node is ready.
func (n *Node) Start(ctx context.Context) error {
	r := n.rig
	own := []string{"--data-dir=" + n.dir}
	if n.site != nil {
		address := n.site.Address.String()
		own = append(own, "--region="+n.site.Name, "--egress-ip="+address, "--ops-listen="+address+":0")
	}
	s, err := r.serve(ctx, n.Name, n.site, slices.Concat(r.nodeArgs, own, r.config.NodeArgs))
	if err == nil && r.cluster == nil {
		r.api.Store(s)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.server = s
	return err
}

// Stop ends the node with SIGTERM, and fails unless it exits cleanly.
func (n *Node) Stop() error { return n.end(syscall.SIGTERM) }

// Kill ends the node with SIGKILL.
func (n *Node) Kill() error { return n.end(syscall.SIGKILL) }

func (n *Node) end(signal syscall.Signal) error {
	s := n.server
	if s == nil || s.process == nil {
		return nil
	}
	used, err := n.Usage()
	n.mu.Lock()
	n.server, n.frozen, n.used, n.used.RSSBytes = nil, false, used, 0
	n.mu.Unlock()
	return errors.Join(err, s.end(signal))
}

// Wipe deletes the data directory of a node that is down.
func (n *Node) Wipe() error { return os.RemoveAll(n.dir) }

// Freeze sends SIGSTOP.
func (n *Node) Freeze() error {
	n.frozen = true
	return n.server.cmd.Process.Signal(syscall.SIGSTOP)
}

// Thaw sends SIGCONT.
func (n *Node) Thaw() error {
	n.frozen = false
	return n.server.cmd.Process.Signal(syscall.SIGCONT)
}

func (n *Node) answers() bool { return n.server != nil && !n.frozen && !n.site.IsCut() }

// Ready reports whether the node answers that it is.
func (n *Node) Ready(ctx context.Context) bool {
	return n.answers() && n.rig.checkReady(ctx, n.server) == nil
}

// Ownership is when a process last logged that it took over partitions, and
// that it had caught up on their retries. Zero means not yet.
type Ownership struct{ TookOver, CaughtUp time.Time }

// Ownership is that of the node's present process.
func (n *Node) Ownership() Ownership {
	if n.server == nil {
		return Ownership{}
	}
	return n.server.log.ownership()
}

// Usage covers the node's whole process. CPU and peak go on across restarts.
func (n *Node) Usage() (Usage, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.server == nil {
		return n.used, nil
	}
	u, err := n.rig.usageOf(n.server)
	n.used.PeakRSSBytes = max(n.used.PeakRSSBytes, u.PeakRSSBytes)
	u.CPU, u.PeakRSSBytes = u.CPU+n.used.CPU, n.used.PeakRSSBytes
	return u, err
}

// Metric adds up the node's series of a name, which may include labels. A
// counter that has yet to count may be absent, which gives zero. So does a node
// that is down, frozen or cut off.
func (n *Node) Metric(ctx context.Context, name string) (int, error) {
	if !n.answers() {
		return 0, nil
	}
	page, err := n.rig.metrics(ctx, n.server)
	return int(page.sum(name)), err
}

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

// ProfileNode returns a CPU profile of the first node's next seconds.
func (r *Rig) ProfileNode(ctx context.Context, seconds int) ([]byte, error) {
	url := fmt.Sprintf("%s/debug/pprof/profile?seconds=%d", r.Nodes[0].server.ops, seconds)
	return r.request(ctx, time.Duration(seconds)*time.Second+callTimeout, http.MethodGet, url, nil)
}
