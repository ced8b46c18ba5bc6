package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// BrokerID is one of Kafka3's brokers, from 1 to BrokerCount.
type BrokerID int32

// BrokerCount is the size of Kafka3.
const BrokerCount = 3

const (
	probeTopic      = "hooklane-load-probe"
	probePartitions = 2 * BrokerCount
	probeInterval   = 200 * time.Millisecond
	probeTimeout    = 3 * time.Second
	// brokersTimeout is how long the brokers may take to fail over or to catch up, on a busy machine too.
	brokersTimeout = 3 * time.Minute
)

// Brokers disturbs Kafka3, and finds out when it works again. It shares no code or connection with Hooklane: each look
// is by a new client that does not retry, so that no cached leader or back-off can make the brokers seem slower than they are.
type Brokers struct {
	services  *Services
	addresses []string // in the order of their ids
}

// Brokers returns nil unless the set has Kafka3.
func (s *Services) Brokers() *Brokers {
	if s.addresses[Kafka3] == "" {
		return nil
	}
	return &Brokers{services: s, addresses: strings.Split(s.addresses[Kafka3], ",")}
}

// Kill sends SIGKILL, and keeps the data.
func (b *Brokers) Kill(ctx context.Context, ids ...BrokerID) error {
	return b.command(ctx, "kill", ids)
}

// Freeze sends SIGSTOP, which leaves the connections open and unanswered.
func (b *Brokers) Freeze(ctx context.Context, ids ...BrokerID) error {
	return b.command(ctx, "freeze", ids)
}

func (b *Brokers) command(ctx context.Context, name string, ids []BrokerID) error {
	args := []string{name}
	for _, id := range ids {
		args = append(args, string(Kafka3)+"/"+strconv.Itoa(int(id)))
	}
	_, err := b.services.run(ctx, args...)
	return err
}

// Start restarts or thaws the brokers that need it, and returns once they answer.
func (b *Brokers) Start(ctx context.Context) error {
	_, err := b.services.run(ctx, "start", string(Kafka3))
	return err
}

// Restore is Start, and then waits until every partition has three copies in sync. It gives each its
// first leader again, since a broker that leads nothing could fail unnoticed.
func (b *Brokers) Restore(ctx context.Context) error {
	if err := b.Start(ctx); err != nil {
		return err
	}
	return keepProbing(ctx, "the brokers did not all come back", func() error {
		for id := range BrokerID(BrokerCount) { // each, since one that has just woken still knows only the past
			if err := b.probe(ctx, id+1, restoreLeaders); err != nil {
				return err
			}
		}
		return nil
	})
}

func restoreLeaders(ctx context.Context, client *kgo.Client) error {
	admin := kadm.NewClient(client)
	metadata, err := admin.Metadata(ctx)
	if err != nil {
		return err
	}
	if len(metadata.Brokers) < BrokerCount {
		return fmt.Errorf("only brokers %v are listed", metadata.Brokers.NodeIDs())
	}
	if !metadata.Topics.Has(probeTopic) {
		_, err := admin.CreateTopic(ctx, probePartitions, BrokerCount, nil, probeTopic)
		return errors.Join(errors.New("the probe's topic is not listed yet"), err)
	}
	var displaced kadm.TopicsSet
	for _, p := range partitionsOf(metadata) {
		if len(p.ISR) < BrokerCount {
			return fmt.Errorf("%s/%d is in sync only on %v", p.Topic, p.Partition, p.ISR)
		}
		if p.Leader != p.Replicas[0] {
			displaced.Add(p.Topic, p.Partition)
		}
	}
	if len(displaced) == 0 {
		return nil
	}
	_, err = admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, displaced)
	return errors.Join(errors.New("leaders have yet to move back"), err)
}

// Duties is what some brokers do for a run.
type Duties struct {
	Partitions int      // of the run's topics, that they lead
	Groups     []string // that they coordinate
}

// DutiesOf says what a fault of these brokers would take from r.
func (b *Brokers) DutiesOf(ctx context.Context, r *Rig, ids ...BrokerID) (d Duties, err error) {
	err = keepProbing(ctx, "the brokers did not name their leaders", func() error {
		return b.probe(ctx, ids[0], func(ctx context.Context, client *kgo.Client) error {
			d = Duties{}
			admin := kadm.NewClient(client)
			metadata, err := admin.Metadata(ctx)
			for _, p := range partitionsOf(metadata) {
				if strings.HasPrefix(p.Topic, r.cluster.prefix) && slices.Contains(ids, BrokerID(p.Leader)) {
					d.Partitions++
				}
			}
			for _, found := range admin.FindGroupCoordinators(ctx, r.cluster.nodeGroups()...).Sorted() {
				err = errors.Join(err, found.Err)
				if slices.Contains(ids, BrokerID(found.NodeID)) {
					d.Groups = append(d.Groups, strings.TrimPrefix(found.Name, r.cluster.prefix))
				}
			}
			return err
		})
	})
	return d, err
}

// Serving is a moment at which the brokers could do all that a run needs.
type Serving struct {
	At time.Time
	// Obstacle is what was wrong at the look before, if there was one.
	Obstacle error
	ends     kadm.Offsets // of the run's events and deliveries
}

// IdleSince counts the partitions of events and deliveries that got no record between an earlier moment and s.
func (s Serving) IdleSince(earlier Serving) (idle int) {
	s.ends.Each(func(end kadm.Offset) {
		if before, _ := earlier.ends.Lookup(end.Topic, end.Partition); end.At == before.At {
			idle++
		}
	})
	return idle
}

// AwaitServing returns the first moment at which the brokers can serve r without those that are absent. That is when every
// partition has a leader that answers and two copies in sync, the coordinators answer, and writes are acknowledged.
// It asks the witness, which must have stayed up.
func (b *Brokers) AwaitServing(ctx context.Context, r *Rig, witness BrokerID, absent ...BrokerID) (s Serving, err error) {
	var obstacle error
	err = keepProbing(ctx, "the brokers did not fail over", func() error {
		obstacle = b.probe(ctx, witness, func(ctx context.Context, client *kgo.Client) error {
			admin := kadm.NewClient(client)
			// First, so that no request goes to a frozen broker and holds up the next look.
			if err := checkLeaders(ctx, admin, absent); err != nil {
				return err
			}
			ends, err := admin.ListEndOffsets(ctx)
			if err := errors.Join(err, ends.Error()); err != nil {
				return err
			}
			for _, group := range r.cluster.nodeGroups() {
				if _, err := admin.FetchOffsets(ctx, group); err != nil {
					return fmt.Errorf("the coordinator of %s: %w", group, err)
				}
			}
			var records []*kgo.Record
			for partition := range int32(probePartitions) {
				records = append(records, &kgo.Record{Topic: probeTopic, Partition: partition})
			}
			if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
				return err
			}
			s = Serving{At: time.Now(), Obstacle: obstacle, ends: ends.Offsets()}
			s.ends.KeepFunc(func(end kadm.Offset) bool {
				return end.Topic == r.cluster.names.Events || end.Topic == r.cluster.names.Deliveries
			})
			return nil
		})
		return obstacle
	})
	return s, err
}

func checkLeaders(ctx context.Context, admin *kadm.Client, absent []BrokerID) error {
	metadata, err := admin.Metadata(ctx)
	if err != nil {
		return err
	}
	listed := metadata.Brokers.NodeIDs()
	if slices.ContainsFunc(listed, func(id int32) bool { return slices.Contains(absent, BrokerID(id)) }) {
		return fmt.Errorf("brokers %v are still listed", listed)
	}
	for _, p := range partitionsOf(metadata) {
		if !slices.Contains(listed, p.Leader) {
			return fmt.Errorf("%s/%d: %w", p.Topic, p.Partition, kerr.LeaderNotAvailable)
		}
		if len(p.ISR) <= BrokerCount/2 {
			return fmt.Errorf("%s/%d: %w", p.Topic, p.Partition, kerr.NotEnoughReplicas)
		}
	}
	return nil
}

func partitionsOf(metadata kadm.Metadata) (all []kadm.PartitionDetail) {
	metadata.Topics.EachPartition(func(p kadm.PartitionDetail) { all = append(all, p) })
	return all
}

// probe gives look a new client, whose first request goes to the broker with this id.
func (b *Brokers) probe(ctx context.Context, id BrokerID, look func(context.Context, *kgo.Client) error) error {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(b.addresses[id-1]), kgo.RequestRetries(0), kgo.RecordRetries(0), kgo.DisableClientMetrics(),
		kgo.DisableIdempotentWrite(), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(probeInterval),
	)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	context.AfterFunc(ctx, client.Close) // which also ends a write that is in flight
	return look(ctx, client)
}

func keepProbing(ctx context.Context, failure string, look func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, brokersTimeout, fmt.Errorf("%s in %v", failure, brokersTimeout))
	defer cancel()
	return poll(ctx, probeInterval, look)
}
