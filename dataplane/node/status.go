package node

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hooklane/internal/model"
)

// DefaultName makes a name for a node. A data dir has one
// process at a time and outlives it, so its path tells the nodes of a host apart.
func DefaultName(dataDir string) (string, error) {
	host, err := os.Hostname()
	if err == nil {
		dataDir, err = filepath.Abs(dataDir)
	}
	if err != nil {
		return "", fmt.Errorf("give --node-name, since none can be made: %w", err)
	}
	sum := sha256.Sum256([]byte(dataDir))
	return fmt.Sprintf("%s-%x", host, sum[:3]), nil
}

func (n *Node) openReporter() {
	cfg := &n.cfg
	started := model.MillisOf(time.Now())
	n.reporter = &reporter{
		Stream: cfg.Stream, Topic: cfg.Names.Replies, Logger: cfg.Logger, OverLimit: n.overLimit,
		Cancelled: n.dispatcher.Cancelled, Rebalances: n.dispatcher.Rebalances,
		Describe: func() model.NodeStatus {
			s := model.NodeStatus{Name: cfg.Name, Release: cfg.Release, Region: cfg.Region, Started: started, IntakeLag: n.intake.Lag()}
			s.Problem, s.Paused = n.problem(), n.catalog.Paused()
			for _, source := range cfg.Egress.Conns.Dial.Sources {
				s.EgressIPs = append(s.EgressIPs, source.Public)
			}
			n.dispatcher.Describe(&s)
			return s
		},
	}
	cfg.Metrics.NewGauge(`hooklane_region{name="`+cfg.Region+`"}`, nil).Set(1)
	cfg.Metrics.NewGauge("hooklane_partitions_away", func() float64 { return float64(n.dispatcher.PartitionsAway()) })
	cfg.Metrics.NewGauge("hooklane_disk_full", asGauge(cfg.Disk.Full))
	cfg.Metrics.NewGauge("hooklane_egress_stranded", asGauge(n.catalog.LacksEgressAddress))
	cfg.Metrics.NewGauge("hooklane_sending_paused", asGauge(n.catalog.Paused))
	cfg.Metrics.NewGauge("hooklane_tenants_over_limit", func() float64 { return float64(len(n.overLimit())) })
}

// problem says why the node is not doing all of its work, if it is not. A held topic
// does not count for Ready, since replacing the node would lose the schemas that it has.
func (n *Node) problem() string {
	if err := n.Ready(); err != nil {
		return err.Error()
	}
	if held := n.intake.HeldTopics(); held != nil {
		return "not reading " + strings.Join(held, ", ") + " until the schema registry gives the schema of its next record"
	}
	return ""
}

func asGauge(isSet func() bool) func() float64 {
	return func() float64 {
		if isSet() {
			return 1
		}
		return 0
	}
}

// overLimit returns the tenants whose events the API should refuse, in order.
func (n *Node) overLimit() []model.TenantLimit {
	over := slices.Concat(n.dispatcher.OverLimit(), n.intake.OverLimit())
	slices.SortStableFunc(over, func(a, b model.TenantLimit) int { return cmp.Compare(a.Tenant, b.Tenant) })
	over = slices.CompactFunc(over, func(a, b model.TenantLimit) bool { return a.Tenant == b.Tenant })
	return over[:min(len(over), model.MaxOverLimit)]
}
