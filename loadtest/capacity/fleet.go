package capacity

import (
	"errors"
	"fmt"
	"time"

	"hooklane/internal/model"
)

// Fleet is what the operator decides. Its fields are flags.
type Fleet struct {
	Zones       int     `default:"3" help:"Zones. All but one must carry the peak; with 1 there is no such headroom."`
	Regions     int     `default:"1" help:"Regions, each with so many zones. If there are several, all but one must carry the peak."`
	Utilization float64 `default:"0.7" help:"The share of its cores, or of its disk, that a server may use at the peak, with a zone lost."`
	Publish     string  `default:"topic" enum:"topic,batches,posts" help:"How events come: straight to the topic, in batches by HTTP or gRPC, or in posts of one."`

	NodeCores   int            `default:"2" group:"Nodes" help:"Cores of each node."`
	MaxInFlight int            `default:"40000" group:"Nodes" help:"As for serve."`
	RetryWindow model.Duration `default:"3d" group:"Nodes" help:"As for serve."`

	Replicas            int            `default:"3" group:"Brokers" help:"Copies that the brokers keep."`
	Retention           model.Duration `default:"7d" group:"Brokers" help:"Of the topics events and outcomes."`
	DeliveriesRetention model.Duration `default:"7d" group:"Brokers" help:"Of the topic deliveries."`
	Trim                bool           `default:"true" negatable:"" group:"Brokers" help:"Nodes may delete settled deliveries."`
	BrokerCores         int            `default:"4" group:"Brokers" help:"Cores of each broker."`
	BrokerDiskGB        int            `default:"4000" name:"broker-disk-gb" group:"Brokers" help:"The disk of each broker."`

	History          string         `default:"auto" enum:"auto,sqlite,postgres,clickhouse,cassandra,none" group:"History" help:"The store: sqlite, postgres, clickhouse, cassandra or none. With auto it is postgres if that carries the peak, and otherwise clickhouse."`
	HistoryCores     int            `default:"8" group:"History" help:"Cores of each of its servers."`
	HistoryReplicas  int            `default:"3" group:"History" help:"Copies that it keeps. ClickHouse and Cassandra need 3 to outlast the loss of one."`
	HistoryRetention model.Duration `default:"30d" group:"History" help:"As --keep-attempts."`
	PayloadRetention model.Duration `default:"30d" group:"History" help:"As --keep-payloads."`
}

// Check names each flag that is out of range.
func (f *Fleet) Check() (err error) {
	require := func(ok bool, rule string) {
		if !ok {
			err = errors.Join(err, errors.New(rule))
		}
	}
	require(f.Zones >= 1 && f.Zones <= 100, "--zones must be from 1 to 100")
	require(f.Regions >= 1 && f.Regions <= 20, "--regions must be from 1 to 20")
	require(min(f.NodeCores, f.BrokerCores, f.HistoryCores) >= 1, "--node-cores, --broker-cores and --history-cores must be at least 1")
	require(f.Utilization >= 0.1 && f.Utilization <= 1, "--utilization must be a share from 0.1 to 1, such as 0.7")
	require(min(f.Replicas, f.HistoryReplicas) >= 1, "--replicas and --history-replicas must be at least 1")
	require(min(f.MaxInFlight, f.BrokerDiskGB) >= 1, "--max-in-flight and --broker-disk-gb must be at least 1")
	require(min(f.Retention, f.DeliveriesRetention, f.HistoryRetention, f.PayloadRetention, f.RetryWindow) > 0,
		"each retention, and --retry-window, must be above zero")
	return err
}

// The limits of hooklane serve.
const (
	maxRetryWindow = model.Duration(6 * 24 * time.Hour)
	maxKeep        = model.Duration(3650 * 24 * time.Hour)
	maxReplicas    = 9
	maxPartitions  = 4096
)

// refusals names the settings with which hooklane serve would not start.
func (f *Fleet) refusals() (found []string) {
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			found = append(found, "Hooklane would not start: "+fmt.Sprintf(format, args...))
		}
	}
	refuse(f.DeliveriesRetention <= f.RetryWindow, "--deliveries-retention must be longer than --retry-window, which is %v", f.RetryWindow)
	refuse(f.RetryWindow > maxRetryWindow, "--retry-window may be at most %v", maxRetryWindow)
	refuse(max(f.HistoryRetention, f.PayloadRetention) > maxKeep, "the history may be kept for at most %v", maxKeep)
	refuse(f.Replicas > maxReplicas, "--replicas may be at most %d", maxReplicas)
	return found
}

// spread returns how many to run so that at least needed are left when a zone or a region is lost, and how many are.
func (f *Fleet) spread(needed int) (all, left int) {
	zonesLeft := max(1, f.Zones-1)
	if f.Regions > 1 {
		zonesLeft = f.Zones * (f.Regions - 1)
	}
	each := (needed + zonesLeft - 1) / zonesLeft
	return each * f.Zones * f.Regions, each * zonesLeft
}

// lost names what the fleet must outlast.
func (f *Fleet) lost() string {
	if f.Regions > 1 {
		return "region"
	}
	return "zone"
}
