package model

import (
	"net/netip"

	json "github.com/go-json-experiment/json/v1"
)

const (
	nodeStatusVersion = 1

	// NodeStatusKey starts the key of a NodeStatus on the replies topic. The node's name follows.
	NodeStatusKey = "node/"

	// WorstLanes is how many a node lists, and the cluster too: all of the cluster's may be one node's.
	WorstLanes = 20
)

// NodeStatus is what a node says of itself every few seconds.
type NodeStatus struct {
	jsonVersion
	Name    string `json:"name"`
	Release string `json:"release"`
	Region  string `json:"region,omitempty"`
	Started Millis `json:"started_ms"`
	Time    Millis `json:"time_ms"`
	Problem string `json:"problem,omitempty"` // why it is not ready
	Paused  bool   `json:"paused,omitempty"`  // the operator has paused all sending
	Leaving bool   `json:"leaving,omitempty"` // this is its last word

	EgressIPs []netip.Addr `json:"egress_ips,omitempty"` // as receivers see them

	Partitions []int32 `json:"partitions"` // of the deliveries topic
	// Loads has one item for each of Partitions. It is nil from a release that cannot move endpoints.
	Loads      []PartitionLoad `json:"loads"`
	IntakeLag  int64           `json:"intake_lag"`   // events that it has yet to read
	SendingLag int64           `json:"dispatch_lag"` // deliveries, likewise

	InFlight int                 `json:"in_flight"`
	Waiting  int64               `json:"waiting"`   // in its retry log
	Oldest   Millis              `json:"oldest_ms"` // when the oldest of those was made; zero if there are none
	Lanes    map[HealthState]int `json:"lanes"`
	Worst    []LaneStatus        `json:"worst"` // the few with the most waiting, most first

	// Cancelled is the highest revision of a cancellation that its lanes have applied.
	Cancelled int64 `json:"cancelled,omitempty"`

	OverLimit []TenantLimit `json:"over_limit,omitempty"` // at most MaxOverLimit
}

// PartitionLoad is the work in one partition. Its names are short, since a node may report thousands.
type PartitionLoad struct {
	Rate     float64 `json:"r,omitempty"` // attempts a second
	Lanes    int     `json:"l,omitempty"`
	InFlight int     `json:"f,omitempty"`
	Waiting  int64   `json:"w,omitempty"`
}

// MaxOverLimit keeps a NodeStatus within its topic's limit.
const MaxOverLimit = 256

// TenantLimit names a tenant that has more waiting on a node than its share. The API refuses its events meanwhile.
type TenantLimit struct {
	Tenant string `json:"tenant"`
	Limit  Limit  `json:"limit"`
}

// Limit names a share that a tenant can pass.
type Limit string

// The limits that nodes report.
const (
	LimitDeferredEvents Limit = "deferred_events" // not yet turned into deliveries
	LimitWaitingBytes   Limit = "waiting_bytes"   // in the retry log
)

// ReasonOpenPings is only in the reply to a ping. The node did not send it, since its tenant has its share under way.
const ReasonOpenPings Reason = "open_pings"

// LaneStatus is one endpoint in a NodeStatus.
type LaneStatus struct {
	Endpoint string      `json:"endpoint"`
	Tenant   string      `json:"tenant"`
	Health   HealthState `json:"health"`
	Waiting  int64       `json:"waiting"`
}

// CheckNodeName checks the name that an operator gives a node.
func CheckNodeName(s string) error { return checkName(s, "") }

// Encode returns the stored form of s.
func (s NodeStatus) Encode() []byte {
	s.Version = nodeStatusVersion
	value, _ := json.Marshal(s) // of strings and integers
	return value
}

// DecodeNodeStatus reads what Encode wrote.
func DecodeNodeStatus(value []byte) (s NodeStatus, err error) {
	err = decodeJSON("node status", nodeStatusVersion, value, &s)
	return s, err
}
