package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"hooklane/dataplane/status"
	"hooklane/internal/model"
)

const statusInterval = 5 * time.Second

// nodeName returns the name that was given, or makes one. A data dir has one
// process at a time and outlives it, so its path tells the nodes of a host apart.
func nodeName(given, dataDir string) (string, error) {
	if given != "" {
		return given, nil
	}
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

func (n *node) newReporter(d nodeDeps) *status.Reporter {
	fixed := model.NodeStatus{Name: d.Name, Release: version(), Started: model.MillisOf(time.Now())}
	return &status.Reporter{
		Stream: d.Stream, Topic: d.Names.Replies, Interval: statusInterval, Logger: d.Logger, OverLimit: n.overLimit,
		Describe: func() model.NodeStatus {
			s := fixed
			if err := n.Ready(); err != nil {
				s.Problem = err.Error()
			}
			s.IntakeLag = n.intake.Lag()
			n.dispatcher.Describe(&s)
			return s
		},
	}
}

// overLimit returns the tenants whose events the API should refuse, in order.
func (n *node) overLimit() []model.TenantLimit {
	over := slices.Concat(n.dispatcher.OverLimit(), n.intake.OverLimit())
	slices.SortStableFunc(over, func(a, b model.TenantLimit) int { return cmp.Compare(a.Tenant, b.Tenant) })
	over = slices.CompactFunc(over, func(a, b model.TenantLimit) bool { return a.Tenant == b.Tenant })
	return over[:min(len(over), model.MaxOverLimit)]
}
