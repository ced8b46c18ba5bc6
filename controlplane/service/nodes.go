package service

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	silentAfter   = 20 * time.Second // four of a node's reports
	forgetAfter   = 10 * time.Minute
	maxNodes      = 1024 // past it, the node with the oldest report is forgotten
	recentRecords = 4096 // records of the replies topic
)

// nodeTable keeps the latest status that each node has written to the replies topic.
type nodeTable struct {
	log          *slog.Logger
	loadedRecent atomic.Bool

	mu      sync.Mutex
	nodes   map[string]nodeReport
	sources map[netip.Addr]store.EgressSource

	overLimit atomic.Pointer[map[string]exceededLimit] // by tenant; replaced, never changed
}

// exceededLimit is a limit that a tenant has passed on some node. It counts only while that node reports.
type exceededLimit struct {
	limit model.Limit
	until time.Time
}

type nodeReport struct {
	model.NodeStatus
	seen   time.Time // by this process's clock, since the node's clock may be wrong
	offset int64
}

func newNodeTable(log *slog.Logger, set *metrics.Set) *nodeTable {
	t := &nodeTable{log: log, nodes: map[string]nodeReport{}, sources: map[netip.Addr]store.EgressSource{}}
	set.GetOrCreateGauge("hooklane_api_nodes_known", func() float64 { return float64(len(t.list(time.Now()))) })
	return t
}

// observe takes any record of the replies topic, and reports whether it was a node's status.
func (t *nodeTable) observe(record *stream.Record, seen time.Time) bool {
	if !bytes.HasPrefix(record.Key, []byte(model.NodeStatusKey)) {
		return false
	}
	status, err := model.DecodeNodeStatus(record.Value)
	status.Name = string(record.Key[len(model.NodeStatusKey):])
	if err != nil {
		t.log.Debug("cannot read a node's status", "offset", record.Offset, "error", err)
		status = model.NodeStatus{Name: status.Name, Problem: err.Error()}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	old, known := t.nodes[status.Name]
	if known && old.offset >= record.Offset && old.seen.After(seen) {
		return true
	}
	// A node that is leaving is kept too, or else loadRecent could bring it back.
	t.nodes[status.Name] = nodeReport{status, seen, record.Offset}
	for _, ip := range status.EgressIPs {
		t.noteSource(store.EgressSource{IP: ip, Region: status.Region, Seen: model.MillisOf(seen)})
	}
	if len(old.OverLimit)+len(status.OverLimit) > 0 {
		t.listOverLimit()
	}
	if len(t.nodes) > maxNodes {
		byAge := func(a, b nodeReport) int { return a.seen.Compare(b.seen) }
		delete(t.nodes, slices.MinFunc(slices.Collect(maps.Values(t.nodes)), byAge).Name)
	}
	return true
}

func (t *nodeTable) listOverLimit() {
	tenants := map[string]exceededLimit{}
	for _, node := range t.nodes {
		until := node.seen.Add(silentAfter)
		for _, over := range node.OverLimit {
			if !node.Leaving && until.After(tenants[over.Tenant].until) {
				tenants[over.Tenant] = exceededLimit{over.Limit, until}
			}
		}
	}
	t.overLimit.Store(&tenants)
}

// limitPassedBy returns "" for a tenant that is within its shares on all nodes.
func (t *nodeTable) limitPassedBy(tenant string) model.Limit {
	tenants := t.overLimit.Load()
	if tenants == nil || tenant == "" {
		return ""
	}
	if e, found := (*tenants)[tenant]; found && time.Now().Before(e.until) {
		return e.limit
	}
	return ""
}

// loadRecent reads, once, the reports that nodes wrote before this process began to follow the topic.
func (t *nodeTable) loadRecent(ctx context.Context, s stream.Stream, topic string) error {
	if t.loadedRecent.Load() {
		return nil
	}
	ends, err := s.Ends(ctx, topic)
	for p, end := range ends {
		err = cmp.Or(err, s.Scan(ctx, p, end-recentRecords, end, func(record *stream.Record) bool {
			t.observe(record, time.Now().Add(-max(time.Since(record.Time), 0)))
			return true
		}))
	}
	t.loadedRecent.Store(err == nil)
	return err
}

// list returns, by name, the nodes that have not left.
func (t *nodeTable) list(now time.Time) []nodeReport {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.nodes, func(_ string, s nodeReport) bool { return now.Sub(s.seen) > forgetAfter })
	byName := slices.SortedFunc(maps.Values(t.nodes), func(a, b nodeReport) int { return cmp.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(byName, func(s nodeReport) bool { return s.Leaving })
}

// lag returns how many events and deliveries the nodes have yet to read, as they last said.
func (t *nodeTable) lag(now time.Time) (records int64) {
	for _, n := range t.list(now) {
		if !n.silent(now) {
			records += n.IntakeLag + n.SendingLag
		}
	}
	return records
}

// awaitNodes returns once every node that may send has put a revision of a cancellation in force. A node that starts
// later reads it before it sends. One that falls silent meanwhile may only be cut off from the broker, and still
// be sending, so it fails the call. what names the change, for an error.
func (s *core) awaitNodes(ctx context.Context, revision int64, what string) error {
	const pollInterval = 20 * time.Millisecond
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, silentAfter)
	defer cancel()
	problem := "the nodes' reports cannot be read"
	for err := s.nodes.loadRecent(ctx, s.Stream, s.Names.Replies); err == nil; err = task.Sleep(ctx, pollInterval) {
		nodes := s.nodes.list(time.Now())
		i := slices.IndexFunc(nodes, func(n nodeReport) bool { return n.Cancelled < revision && !n.silent(began) })
		if i < 0 {
			return nil
		}
		problem = fmt.Sprintf("node %s (release %s) has not confirmed it", nodes[i].Name, nodes[i].Release)
	}
	return NewError(KindUnavailable, codeUnconfirmed, what+" is saved, but "+problem+", so it may not hold everywhere yet")
}
