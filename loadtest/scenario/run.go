package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
	"hooklane/loadtest/cpu"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/floor"
	"hooklane/loadtest/ledger"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/sites"
	"hooklane/loadtest/traffic"
)

// Scenario is one of this package's load tests.
type Scenario interface {
	plan() (plan, error)
	// play adds the scenario's own figures and checks to the report, and
	// returns the stretch that the report's rate, latency and CPU are to cover.
	play(r *run) window
}

// plan is what a scenario needs before the service starts.
type plan struct {
	name       string
	nodeArgs   []string
	quiet      time.Duration // the longest that it expects no delivery while some wait
	nodes      int           // if set, it needs a cluster with so many
	light      bool          // as in rig.StartServices
	kafka      bool          // it needs brokers, even if it has no nodes
	kafka3     bool          // the Kafka that it starts has three brokers
	sites      []string      // if set, the names of a site for each broker: the run's own, and then the nodes' regions
	roundTrip  time.Duration // between the sites
	clickHouse bool          // it starts a ClickHouse for the history
	weighed    bool          // it measures what its deliveries leave on the brokers
	series     []Scenario    // if set, these are played in its place
	pin        bool          // it needs --pin, and turns it on
	remote     bool          // it can run on a deployed cluster
	farms      int           // processes of receivers, if more than one
	setup      farm.Setup
	adjust     func(*Options, *rig.Config) // if set, it has the last word on both
	afterwards func(*run)                  // once the nodes have stopped and the events are counted
}

// run is what a scenario plays on. Its steps return no errors: see must.
type run struct {
	Options
	*rig.Rig
	ctx       context.Context
	abort     context.CancelCauseFunc
	services  *rig.Services
	report    *Report
	ledger    *ledger.Ledger
	generator traffic.Generator
	timeline  *timeline
	nodeCores int                  // of a target's nodes together
	secrets   map[int]model.Secret // by endpoint
	endpoints int                  // so far; the first is the wire floor's
	givenUp   int                  // outstanding events that a drain waited for in vain, so the next need not
	leftDown  span                 // endpoints that are not healed at the end, so that their deliveries must be found waiting

	// othersDeadLetter, if set, takes the dead letters of events that are not in the ledger.
	othersDeadLetter func(heading gjson.Result) bool

	mu        sync.Mutex
	counts    counts
	connected map[int32]bool // endpoints that have had a connection
	recorded  requestLog     // nil unless the run is recording
}

// Run plays a scenario. An error means that there is no result, that a process exited, or that
// a deployment was not cleaned up; a result that fails a check is not an error.
func Run(ctx context.Context, s Scenario, o Options) (*Report, error) {
	o.History = o.History || o.HistoryStore != ""
	p, err := s.plan()
	if err := errors.Join(err, o.validate(p)); err != nil {
		return nil, err
	}
	o.Pin = o.Pin || p.pin
	if o.Pin {
		o.nodeCPUs, o.otherCPUs, err = cpu.Split()
		if err == nil {
			err = o.otherCPUs.Enter()
		}
		if err != nil {
			return nil, fmt.Errorf("--pin: %w", err)
		}
	}
	if p.sites != nil {
		if o.network, err = openSites(ctx, p, o); err != nil {
			return nil, err
		}
		defer cleanUp(o.network, o.Logger)
	}
	services, err := startServices(ctx, p, &o)
	if err != nil {
		return nil, err
	}
	defer cleanUp(services, o.Logger)
	if len(p.series) > 0 {
		return playSeries(ctx, p, o, services)
	}
	report, err := playOnce(ctx, s, p, o, services)
	if p.nodes > 0 && errors.Is(err, rig.ErrExited) { // among faults, that is a finding
		report = unfinished(p.name, err)
	}
	return report, err
}

// openSites may start the program again, in a network namespace from which nothing can be fetched.
func openSites(ctx context.Context, p plan, o Options) (*sites.Network, error) {
	if sites.IsIsolated() {
		return sites.Open(p.roundTrip, p.sites...)
	}
	if err := rig.InstallServices(ctx, rig.Kafka3, rig.Postgres); err != nil {
		return nil, err
	}
	return nil, sites.Isolate(o.Self)
}

// startServices starts what a cluster needs and o does not name, and puts it in o.
func startServices(ctx context.Context, p plan, o *Options) (*rig.Services, error) {
	var wanted []rig.Service
	kafka := rig.Kafka
	if p.kafka3 {
		kafka = rig.Kafka3
	}
	if (p.nodes > 0 || p.kafka) && len(o.Brokers) == 0 {
		wanted = append(wanted, kafka)
	}
	if p.nodes > 0 && o.Database == "" {
		wanted = append(wanted, rig.Postgres)
	}
	if p.clickHouse {
		wanted = append(wanted, rig.ClickHouse)
	}
	if len(wanted) > 0 {
		o.Logger.Info("starting services", "names", wanted)
	}
	services, err := rig.StartServices(ctx, p.light, o.network, wanted...)
	if err != nil {
		return nil, err
	}
	if brokers := services.Address(kafka); brokers != "" {
		o.Brokers = strings.Split(brokers, ",")
	}
	o.Database = cmp.Or(o.Database, services.Address(rig.Postgres))
	o.HistoryStore = cmp.Or(o.HistoryStore, services.Address(rig.ClickHouse))
	return services, nil
}

func cleanUp(c io.Closer, logger *slog.Logger) {
	if err := c.Close(); err != nil {
		logger.Warn("could not clean up", "error", err)
	}
}

func playOnce(ctx context.Context, s Scenario, p plan, o Options, services *rig.Services) (_ *Report, err error) {
	if o.Logs != "" {
		if err := os.MkdirAll(o.Logs, 0o755); err != nil {
			return nil, err
		}
	}
	o.DrainTimeout += p.quiet
	if p.nodes > 0 || o.Target != "" {
		o.Floor = 0 // what a delivery costs among faults, or on another machine, compares with nothing
	}
	alive, died := context.WithCancelCause(ctx) // ends when a process dies
	defer died(nil)
	ctx, abort := context.WithCancelCause(alive) // also ends when a step fails
	defer abort(nil)
	r := &run{
		Options: o, services: services, report: &Report{Scenario: p.name, Figures: []Figure{}}, ledger: ledger.New(),
		ctx: ctx, abort: abort, secrets: map[int]model.Secret{}, connected: map[int32]bool{},
	}
	config := rig.Config{
		Binary: o.Hooklane, Self: o.Self, Remote: o.Remote, Farms: p.farms, Setup: p.setup, NodeCPUs: o.nodeCPUs,
		Brokers: o.Brokers, Database: o.Database, Partitions: o.Partitions, History: o.History, HistoryStore: o.HistoryStore,
		Nodes: p.nodes, NodeArgs: override(p.nodeArgs, o.NodeArg), LogDir: o.Logs, Network: o.network,
		Observe: r.observe, Abort: died, Logger: o.Logger,
	}
	if p.adjust != nil {
		p.adjust(&r.Options, &config)
	}
	if r.Rig, err = rig.Open(ctx, config); err != nil {
		return nil, err
	}
	defer func() {
		if o.Target == "" {
			cleanUp(r.Rig, o.Logger)
		} else { // what is left on a deployment must not go unnoticed
			err = errors.Join(err, r.Close())
		}
	}()
	r.generator = traffic.Generator{
		Corpus: traffic.NewCorpus(p.setup.Sizes...), Ledger: r.ledger, Publish: r.Publish, Logger: o.Logger, Lose: o.PlantLoss,
	}
	var playing sync.WaitGroup
	playing.Go(func() { r.playAndCount(s, p) }) // in a goroutine that must can end
	playing.Wait()
	if ctx.Err() != nil {
		// A dead process explains more than the step that failed because of it, whichever was noticed first.
		return nil, cmp.Or(context.Cause(alive), context.Cause(ctx))
	}
	return r.report, nil
}

func (r *run) playAndCount(s Scenario, p plan) {
	secret := model.NewSecret()
	r.must(r.Farms.Add(secret.String()))
	r.endpoints = 1
	before := r.measureFloor(secret)
	r.must(r.StartService(r.ctx))
	r.nodeCores = r.metric("go_gomaxprocs")
	r.generator.Tenants, r.timeline = r.Tenants, r.startTimeline()
	defer r.timeline.stop()

	w := s.play(r)
	r.givenUp = 0 // what is about to be called lost gets a last chance
	if r.leftDown.size() == 0 {
		r.healAndDrain()
	}
	if r.History {
		r.reportHistory(w)
	}
	r.reportCost(w)
	if p.weighed && r.HasBrokers() && r.Target == "" {
		stored, err := r.BrokerBytes(r.ctx)
		r.must(err)
		r.report.BrokerBytesPerDelivery = round(ratio(float64(stored), float64(r.ledger.Progress().Delivered)))
	}
	r.reportBalance()
	// A shared machine's speed drifts, so the floor is taken on both sides of the run.
	after := r.measureFloor(secret)
	if p.afterwards != nil {
		p.afterwards(r)
	}
	wireFloor := microseconds(before+after) / 2
	r.report.FloorCPUUS, r.report.CPURatio = round(wireFloor), round(ratio(r.report.CPUUSPerDelivery, wireFloor))
	r.report.Passed = r.report.Err() == nil
}

// must ends the run if err is not nil, or if the run has ended already. Like testing.T's Fatal, it then does not
// return: it ends the calling goroutine, whose deferred calls run. The first error is the cause of the run's context.
func (r *run) must(err error) {
	if err != nil {
		r.abort(err)
	}
	if r.ctx.Err() != nil {
		runtime.Goexit()
	}
}

func (r *run) measureFloor(secret model.Secret) time.Duration {
	if r.Floor == 0 {
		return 0
	}
	r.Logger.Info("measuring the wire floor")
	r.behave(span{0, 1}, farm.Behaviour{Quiet: true})
	r.must(r.nodeCPUs.Enter())
	used, err := floor.Measure(r.ctx, floor.Config{
		Farm: r.Farms[0], Key: secret, Corpus: r.generator.Corpus, Connections: 256, Duration: r.Floor,
	})
	if err := errors.Join(err, r.otherCPUs.Enter()); err != nil {
		r.must(fmt.Errorf("wire floor: %w", err))
	}
	return used
}

func (r *run) observe(request farm.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if request.Event != farm.Unread {
		r.ledger.Arrive(int(request.Event), int(request.Endpoint), request.At(), request.Delivered())
		r.counts.requests++
	}
	switch request.Flaw {
	case farm.BadSignature:
		r.counts.badSignatures++
	case farm.BadBody:
		r.counts.badBodies++
	}
	r.counts.newest = max(r.counts.newest, request.Event)
	if request.First {
		r.counts.connect(r.connected[request.Endpoint], request.Resumed)
		r.connected[request.Endpoint] = true
	}
	if r.recorded != nil {
		r.recorded = append(r.recorded, request)
	}
}
