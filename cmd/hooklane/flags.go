package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"hooklane/cmd/hooklane/internal/settings"
	"hooklane/internal/model"
)

// The roles of a process.
const (
	roleAPI      = "api"
	roleNode     = "node"
	roleRecorder = "recorder"
)

const (
	leastEventLimit settings.Size = 1 << 10
	mostEventLimit  settings.Size = 10 << 20
	maxPartitions                 = 4096
)

type serveCommand struct {
	Config  string   `placeholder:"FILE" help:"A YAML file whose keys are these flags' names."`
	Demo    bool     `help:"Add a sample tenant, receivers and events. Allows 127.0.0.1 and plain HTTP, and uses a temporary data dir."`
	Roles   []string `default:"api,node,recorder" enum:"api,node,recorder" help:"What this process does. Running only some takes --brokers."`
	DataDir string   `default:"./hooklane-data" help:"Holds the database, waiting retries and generated keys; losing it loses them. One process at a time."`

	Database string `placeholder:"URL" help:"A postgres:// URL, for a database that any number of API replicas and recorders share. By default it is SQLite, in the data dir."`

	Listen    settings.Address `default:"127.0.0.1:8080" help:"Where the API listens. Before you open it to a network, give --tls-cert or put TLS in front."`
	OpsListen settings.Address `default:"127.0.0.1:8081" help:"Where /metrics, /health, /ready and pprof listen. They ask for no credentials."`

	AdminKey  string `placeholder:"KEY" help:"The bearer token that may do everything. By default it is generated into admin.key in the data dir. To rotate it, give NEW,OLD: both work."`
	MasterKey string `placeholder:"KEY" help:"32 bytes in base64 that seal endpoints' URLs and secrets and the keys to payloads, which are lost without it. By default it is generated into master.key in the data dir. To rotate it, give NEW,OLD. Each may be wrapped by AWS KMS or Vault."`

	MaxEventBytes settings.Size `default:"1MiB" help:"Larger events are refused. At most 10MiB; the same in every process."`
	Memory        settings.Size `placeholder:"SIZE" help:"The memory that the process may use, which sets how much it keeps of bodies. By default the container's limit, or 2GiB as a guide where there is none."`

	Log logFlags `embed:""`

	Wrap    wrapFlags    `embed:"" group:"Wrapped master key"`
	API     apiFlags     `embed:"" group:"API"`
	History historyFlags `embed:"" group:"History"`
	Notices noticeFlags  `embed:"" group:"Notices"`
	Stream  streamFlags  `embed:"" group:"Broker"`
	Source  sourceFlags  `embed:"" group:"Events"`
	Egress  egressFlags  `embed:"" group:"Egress"`
	Node    nodeFlags    `embed:"" group:"Delivery"`

	Monitoring monitoringFlags `embed:"" group:"Monitoring"`
}

type streamFlags struct {
	brokerFlags

	Partitions        int32          `default:"64" help:"Partitions of the busy topics, when they are made. A cluster gets more with 'hooklane partitions grow'."`
	Region            regionName     `placeholder:"NAME" help:"Where this process runs. A node sends for the tenants of its region, and for others only while their regions have no node."`
	BrokerRack        string         `placeholder:"NAME" help:"Read from a replica on a broker with this rack, if the brokers allow it. By default it is the region."`
	ReplicationFactor int            `default:"0" help:"Copies of each topic on the brokers; a topic with fewer stops the start. 0 keeps one on each broker, up to 3, and adds them as brokers join."`
	MaxDeadBytes      settings.Size  `default:"2GiB" help:"How much of the data dir dead letters may take. Beyond it the oldest are dropped. 0 is no limit. With --brokers, set retention.bytes of the topic instead."`
	Compression       string         `default:"auto" enum:"auto,none,snappy,lz4,zstd" help:"Of the records that this process writes: auto, none, snappy, lz4 or zstd. With auto, outcomes are compressed and events' bodies are not. The last three save the brokers' disks and network, and cost CPU."`
	SessionTimeout    model.Duration `default:"10s" help:"How long brokers wait for a silent process before they hand its partitions on."`
}

type regionName string

func (r *regionName) UnmarshalText(text []byte) error {
	if len(bytes.TrimSpace(text)) == 0 { // as from a variable that is set, but empty
		return nil
	}
	name, err := model.ParseRegion(string(text))
	*r = regionName(name)
	return err
}

// Help is kong's hook for the text above the flags.
func (*serveCommand) Help() string {
	return "Each flag is also a variable (--data-dir is HOOKLANE_DATA_DIR) and a key in the file named by --config. " +
		"A flag beats a variable, which beats the file. In --help, a value after = is the default."
}

// Validate is kong's hook for what no single value's type can check.
func (c *serveCommand) Validate() error {
	switch {
	case c.DataDir == "":
		return errors.New("--data-dir must not be empty")
	case c.MaxEventBytes < leastEventLimit || c.MaxEventBytes > mostEventLimit:
		return fmt.Errorf("--max-event-bytes must be from %s to %s, not %d bytes", leastEventLimit, mostEventLimit,
			c.MaxEventBytes)
	case c.Memory != 0 && c.Memory < leastMemory:
		return fmt.Errorf("--memory must be at least %s, not %d bytes", leastMemory, c.Memory)
	case c.Stream.Partitions < 1 || c.Stream.Partitions > maxPartitions:
		return fmt.Errorf("--partitions must be from 1 to %d, not %d", maxPartitions, c.Stream.Partitions)
	case c.Stream.ReplicationFactor < 0 || c.Stream.ReplicationFactor > maxReplicationFactor:
		return fmt.Errorf("--replication-factor must be from 0 to %d, not %d", maxReplicationFactor, c.Stream.ReplicationFactor)
	case time.Duration(c.Stream.SessionTimeout) < time.Second:
		return errors.New("--session-timeout must be at least 1s")
	}
	return cmp.Or(
		c.Stream.check(), c.Source.Events.check(c.Stream.TopicPrefix, len(c.Stream.Brokers) > 0),
		c.checkDemo(), c.checkDatabase(), c.checkRoles(),
		c.Egress.check(), c.API.check(c.Demo), c.History.check(c.Demo), c.Notices.check(), c.Monitoring.check(),
	)
}

func (c *serveCommand) checkDemo() error {
	switch {
	case !c.Demo:
		return nil
	case len(c.Stream.Brokers) > 0:
		return errors.New("--demo cannot be used with --brokers: its samples would stay in your topics")
	case !c.Listen.IsLoopback() || !c.OpsListen.IsLoopback():
		return errors.New("--demo relaxes the guard, so --listen and --ops-listen must be on loopback")
	}
	return nil
}

func (c *serveCommand) checkRoles() error {
	switch {
	case c.runs(roleAPI) && c.runs(roleNode) && c.runs(roleRecorder):
		return nil
	case len(c.Roles) == 0:
		return errors.New("--roles must name a role")
	case len(c.Stream.Brokers) == 0:
		return errors.New("--roles must name api, node and recorder unless --brokers is set: processes meet only on a broker")
	case c.runs(roleRecorder) && !c.runs(roleAPI) && c.Database == "":
		return errors.New("--roles must name api beside recorder unless --database is set: " +
			"they share the database in the data dir")
	case c.MasterKey == "":
		return errors.New("--master-key is required when roles are split, and must be the same in every process")
	case c.AdminKey == "" && c.runs(roleAPI):
		return errors.New("--admin-key is required for the api role when roles are split")
	}
	return nil
}

func (c *serveCommand) runs(role string) bool { return slices.Contains(c.Roles, role) }

type logFlags struct {
	LogLevel  string `default:"info" enum:"debug,info,warn,error" help:"The least that is logged: debug, info, warn or error."`
	LogFormat string `default:"text" enum:"text,json" help:"How log lines are written to standard error: text or json."`
}

func (f logFlags) logger() *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.LogLevel)) // the flag admits only slog's names
	options := &slog.HandlerOptions{Level: level}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
