package model

import (
	"fmt"
	"strconv"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"hooklane/internal/stream"
)

const configVersion = 1

// ConfigKind names the type of object in a Config record.
type ConfigKind string

// The kinds of object on the config topic. A reader skips kinds it does not know.
const (
	ConfigEndpoint ConfigKind = "endpoint"
	ConfigTenant   ConfigKind = "tenant"
	ConfigSending  ConfigKind = "sending"    // there is one, with no id
	ConfigEgress   ConfigKind = "egress"     // likewise
	ConfigHomes    ConfigKind = "partitions" // likewise
	ConfigType     ConfigKind = "event_type"

	ConfigOperatorKey  ConfigKind = "operator_key"
	ConfigCancellation ConfigKind = "cancellation"

	ConfigMarker  ConfigKind = "marker"
	ConfigPadding ConfigKind = "padding" // says nothing; it keeps a tombstone from being the last record
)

// Config is one revision of one object on the config topic. The highest
// revision of an object wins, wherever it stands in the topic.
type Config struct {
	Kind     ConfigKind `json:"kind"`
	ID       string     `json:"id"`
	Revision int64      `json:"revision"`
	Endpoint *Endpoint  `json:"endpoint,omitempty"`
	Tenant   *Tenant    `json:"tenant,omitempty"`
	Type     *EventType `json:"event_type,omitempty"` // nil once it is deleted
	Marker   *Marker    `json:"marker,omitempty"`
	Paused   bool       `json:"paused,omitempty"` // of sending: every endpoint is as if paused
	Egress   EgressIPs  `json:"egress_ips,omitempty"`
	Homes    Homes      `json:"homes,omitempty"`

	OperatorKey  *OperatorKey  `json:"operator_key,omitempty"` // nil once it is revoked
	Cancellation *Cancellation `json:"cancellation,omitempty"`
}

// Marker says that the config topic is complete. It is written after every
// object, so a new or half-written topic has none.
type Marker struct {
	Database   string `json:"database"`   // the id of the database that the topic mirrors
	MasterKey  string `json:"master_key"` // the fingerprint of the key that seals it
	Partitions int32  `json:"partitions"` // of the deliveries topic, before it first grew

	// Topic is the identity that a broker gave the topic. It voids a marker that
	// is written late, to a topic that was made anew meanwhile.
	Topic string `json:"topic,omitempty"`
}

// Completes reports whether the marker speaks of the topic with this identity.
func (m *Marker) Completes(topic string) bool {
	return m.Topic == "" || stream.SameTopic(m.Topic, topic)
}

type storedConfig struct {
	jsonVersion
	Config
}

// Key returns the record's key. It holds the revision, so compaction never lets
// an older revision replace a newer one; superseded keys are tombstoned instead.
func (c Config) Key() []byte {
	return fmt.Appendf(nil, "%d/%s/%s/%d", configVersion, c.Kind, c.ID, c.Revision)
}

// ParseConfigKey returns a Config with the fields that a Key holds, which is all that a tombstone has.
func ParseConfigKey(key []byte) (c Config, ok bool) {
	_, rest, _ := strings.Cut(string(key), "/")
	kind, rest, _ := strings.Cut(rest, "/")
	slash := strings.LastIndexByte(rest, '/')
	revision, err := strconv.ParseInt(rest[slash+1:], 10, 64)
	return Config{Kind: ConfigKind(kind), ID: rest[:max(slash, 0)], Revision: revision}, slash >= 0 && err == nil
}

// Encode returns the record's value.
func (c Config) Encode() ([]byte, error) {
	return json.Marshal(storedConfig{jsonVersion{configVersion}, c})
}

// DecodeConfig reads what Encode wrote.
func DecodeConfig(value []byte) (Config, error) {
	var s storedConfig
	if err := decodeJSON("config record", configVersion, value, &s); err != nil {
		return Config{}, err
	}
	if s.Kind == ConfigEndpoint && s.Endpoint == nil || s.Kind == ConfigTenant && s.Tenant == nil ||
		s.Kind == ConfigMarker && s.Marker == nil || s.Kind == ConfigCancellation && s.Cancellation == nil {
		return Config{}, fmt.Errorf("config record %s has no %s", s.ID, s.Kind)
	}
	return s.Config, nil
}
