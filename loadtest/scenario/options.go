package scenario

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"hooklane/loadtest/cpu"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/sites"
)

// Options are the flags that every scenario takes.
type Options struct {
	Hooklane     string        `type:"existingfile" placeholder:"PATH" help:"The binary to test. By default the one beside this program, or else one built from the module."`
	Brokers      []string      `placeholder:"HOST:PORT" help:"Run on these brokers, with each node in a process of its own. Otherwise a cluster scenario starts a Kafka, and the others run one process."`
	Database     string        `placeholder:"URL" help:"A PostgreSQL server, on which the run makes and drops a database. Otherwise a cluster scenario starts one, and the others use SQLite."`
	Partitions   int           `default:"8" help:"Partitions of each topic."`
	NodeArg      []string      `sep:"none" placeholder:"ARG" help:"A further argument for the node, as in --node-arg=--max-in-flight=5000. Repeatable."`
	Floor        time.Duration `default:"2s" help:"How long to measure the wire floor, before the run and again after it."`
	DrainTimeout time.Duration `default:"45s" help:"Stop waiting for deliveries when none has arrived for this long."`
	Logs         string        `type:"path" placeholder:"DIR" help:"Keep the log of each hooklane process here."`
	Pin          bool          `help:"Keep the nodes to one core, and all else that the run starts to the others. It takes Linux."`
	History      bool          `help:"Keep a history, in --history-store, in --database or else in SQLite, and check that it keeps up."`
	HistoryStore string        `placeholder:"URL" help:"A ClickHouse, PostgreSQL or Cassandra server, on which the run makes a database for the history. It implies --history."`
	CPUProfile   string        `type:"path" placeholder:"FILE" help:"In steady, peak and cold, keep the CPU profile that is taken of the node while measuring."`
	PlantLoss    int           `placeholder:"N" help:"Count N events as accepted without sending them, to see the run fail."`

	rig.Remote `group:"A deployed cluster"`

	Self   string       `kong:"-"` // as in rig.Config
	Logger *slog.Logger `kong:"-"` // for progress

	nodeCPUs, otherCPUs *cpu.Set       // nil without Pin
	network             *sites.Network // nil unless the plan has sites
}

func (o *Options) validate(p plan) error {
	switch {
	case o.Target != "" && !p.remote:
		return errors.New("--target is for steady and peak; the other scenarios need nodes of their own")
	case p.clickHouse && o.HistoryStore != "":
		return errors.New("--faults starts a store of its own, to stop it; leave out --history-store")
	case p.sites != nil && (len(o.Brokers) > 0 || o.Database != "" || o.HistoryStore != ""):
		return errors.New("this scenario runs in network namespaces, with servers of its own; leave out --brokers, --database and --history-store")
	case p.kafka3 && len(o.Brokers) > 0:
		return errors.New("--kafka3 starts brokers of its own, to kill and freeze them; leave out --brokers")
	case o.Target != "" && (o.Pin || o.History || o.Database != "" || len(o.NodeArg) > 0 || o.CPUProfile != ""):
		return errors.New("--pin, --history, --database, --node-arg and --cpu-profile cannot be used with --target")
	}
	return errors.Join(o.Check(), flagMin("partitions", o.Partitions, 1), flagMin("floor", o.Floor, time.Millisecond),
		flagMin("drain-timeout", o.DrainTimeout, time.Second), flagMin("plant-loss", o.PlantLoss, 0))
}

// flagMin refuses a flag that is below its least value.
func flagMin[T int | float64 | time.Duration](flag string, value, least T) error {
	if value >= least {
		return nil
	}
	return fmt.Errorf("--%s must be at least %v, not %v", flag, least, value)
}

// shortest is the least that a flag for a stretch of time may be.
const shortest = 100 * time.Millisecond

// override joins a scenario's flags and the user's. Those that the user sets are
// left out, because the node would add up the values of a list.
func override(ours, users []string) []string {
	name := func(arg string) string { before, _, _ := strings.Cut(arg, "="); return before }
	kept := slices.DeleteFunc(slices.Clone(ours), func(our string) bool {
		return slices.ContainsFunc(users, func(user string) bool { return name(user) == name(our) })
	})
	return append(kept, users...)
}

// recovery returns the node's flags for how soon a healed endpoint gets its backlog.
// The retry schedule has equal waits, and more of them than any run uses up.
func recovery(retryWait, probeInterval, step time.Duration) []string {
	schedule := strings.Join(slices.Repeat([]string{retryWait.String()}, 600), ",")
	return []string{
		"--retry-schedule=" + schedule, "--probe-interval=" + probeInterval.String(), "--recover-step=" + step.String(),
	}
}

// quickRecovery lets healed endpoints drain in seconds.
func quickRecovery() []string { return recovery(time.Second, time.Second, 200*time.Millisecond) }
