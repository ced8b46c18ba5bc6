package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// Metadata lists only the brokers that are up, so a small cluster looks the same as
// one that is still starting. Three things keep a topic from having too few replicas
// for good. It is first asked for with three, which brokers grant if they know of
// three members. Fewer are asked for only when the brokers that were named are up, or
// have had their time. And it is given more as soon as more brokers are up.

const (
	// safeReplicas is the fewest copies with which one broker can fail, and
	// writes still reach safeInSync.
	safeReplicas = 3
	safeInSync   = 2
	// namedBrokersGrace is how long new topics wait for the brokers in Config.Brokers.
	// It has an end because an address may be out of date, or one broker's second.
	namedBrokersGrace = 30 * time.Second
	replicateInterval = 5 * time.Second
)

// wantedReplicas returns the replication factor that a topic should have now.
func (s *Stream) wantedReplicas(v metadata) int {
	possible := min(len(v.brokers), safeReplicas)
	switch {
	case !v.redpanda():
		return cmp.Or(s.replicas, possible)
	case s.replicas > 0: // Redpanda takes only odd numbers
		return s.replicas | 1
	}
	return (possible - 1) | 1
}

// replicaChoices returns the replication factors to ask for, the best first.
func (s *Stream) replicaChoices(v metadata, waited time.Duration) []int {
	wanted, up := s.wantedReplicas(v), len(v.brokers)
	choices := []int{wanted}
	if s.replicas == 0 {
		choices[0] = safeReplicas
	}
	for more := choices[0] + 2; v.redpanda() && more <= up; more += 2 { // for minimum_topic_replications
		choices = append(choices, more)
	}
	if wanted < choices[0] && (up >= len(s.client.SeedBrokers()) || waited > namedBrokersGrace) {
		choices = append(choices, wanted)
	}
	return choices
}

// tooFewBrokers reports whether a topic was refused for its replication factor.
// Redpanda says BROKER_NOT_AVAILABLE if it finds no place for a replica.
func tooFewBrokers(err error) bool {
	return errors.Is(err, kerr.InvalidReplicationFactor) || errors.Is(err, kerr.BrokerNotAvailable)
}

// brokersMayCome reports whether a refused replication factor is worth waiting for. One
// that is above both the usual and the number of brokers named is taken for a mistake.
func (s *Stream) brokersMayCome(v metadata, replicas int) bool {
	return replicas <= max(safeReplicas, len(s.client.SeedBrokers()), len(v.brokers))
}

// checkReplicas holds a topic to Config.Replicas. Without that, replicate takes care of it.
func (s *Stream) checkReplicas(t stream.Topic, v metadata) []issue {
	have, _ := v.minReplicas()
	if have >= cmp.Or(s.replicas, s.wantedReplicas(v)) || s.addsReplicas(t) {
		return nil
	}
	return []issue{{problem: s.tooFewReplicas(t, v), fatal: s.replicas > 0 && !t.External}}
}

func (s *Stream) tooFewReplicas(t stream.Topic, v metadata) string {
	have, _ := v.minReplicas()
	wanted := s.wantedReplicas(v)
	return fmt.Sprintf("the replication factor is %d; raise it to %d or more; %s", have, wanted, v.replicasHint(t.Name, wanted))
}

func (s *Stream) addsReplicas(t stream.Topic) bool {
	return s.replicas == 0 && !s.keepReplicas && (!t.External || t.Written)
}

// keepReplicating runs until the topic is safe, or the stream is closed. On a small
// cluster that is for ever, so it runs once, however often the topic is ensured.
func (s *Stream) keepReplicating(t stream.Topic) {
	if _, running := s.replicating.LoadOrStore(t.Name, true); running {
		return
	}
	defer s.replicating.Delete(t.Name)
	for task.Sleep(s.life, replicateInterval) == nil {
		if s.replicate(s.life, t) {
			s.fixDurability(s.life, t)
			return
		}
	}
}

// replicate adds the replicas that a topic lacks. It reports false while more
// brokers, or replicas that catch up, could make the topic safer.
func (s *Stream) replicate(ctx context.Context, t stream.Topic) (done bool) {
	v, err := s.awaitMetadata(ctx, t.Name, unknownTopicGrace)
	if err != nil {
		return true // whatever uses the topic reports it
	}
	have, inSync := v.minReplicas()
	switch wanted := s.wantedReplicas(v); {
	case have >= safeReplicas:
		return inSync >= safeInSync || v.redpanda()
	case !s.addsReplicas(t):
		return true
	case have < wanted:
		err := s.addReplicas(ctx, t.Name, v, wanted)
		if err == nil {
			s.log.Info("adding replicas to a topic", "topic", t.Name, "from", have, "to", wanted)
		} else if !transientRefusal(err, v) && !errors.Is(err, kerr.ReassignmentInProgress) {
			s.warnAboutSetting(t.Name, fmt.Sprintf("%s (%s)", s.tooFewReplicas(t, v), notChanged(err)))
			return true
		}
	}
	return false
}

// fixDurability makes the change of min.insync.replicas that had to wait for replicas.
func (s *Stream) fixDurability(ctx context.Context, t stream.Topic) {
	v, err := s.awaitMetadata(ctx, t.Name, unknownTopicGrace)
	if err != nil || t.External && !t.Written {
		return
	}
	have, err := s.awaitSettings(ctx, t.Name)
	if err == nil {
		err = s.resolveIssues(ctx, t.Name, v, have.checkDurability(v))
	}
	if err != nil && ctx.Err() == nil {
		s.warnAboutSetting(t.Name, err.Error())
	}
}

func (s *Stream) addReplicas(ctx context.Context, topic string, v metadata, replicas int) error {
	if v.redpanda() {
		return s.alter(ctx, topic, settings{replicationFactor: strconv.Itoa(replicas)})
	}
	var plan kadm.AlterPartitionAssignmentsReq
	for _, p := range v.partitions {
		if len(p.Replicas) < replicas {
			plan.Assign(topic, p.Partition, spread(p, v.brokers, replicas))
		}
	}
	answers, err := kadm.NewClient(s.client).AlterPartitionAssignments(ctx, plan)
	return cmp.Or(err, answers.Error())
}

// spread keeps a partition's replicas, and adds others, in racks that have none if
// it can. Processes that see the same brokers come to the same answer.
func spread(p kmsg.MetadataResponseTopicPartition, brokers []kmsg.MetadataResponseBroker, replicas int) []int32 {
	rackOf := map[int32]string{}
	var spare []int32
	for _, b := range brokers {
		if b.Rack != nil {
			rackOf[b.NodeID] = *b.Rack
		}
		if !slices.Contains(p.Replicas, b.NodeID) {
			spare = append(spare, b.NodeID)
		}
	}
	slices.Sort(spare)
	first := int(p.Partition) % len(spare) // so that partitions go to different brokers
	spare = slices.Concat(spare[first:], spare[:first])

	chosen := slices.Clone(p.Replicas)
	inNewRack := func(broker int32) bool {
		return !slices.ContainsFunc(chosen, func(other int32) bool { return rackOf[other] == rackOf[broker] })
	}
	for len(chosen) < replicas {
		i := max(slices.IndexFunc(spare, inNewRack), 0)
		chosen = append(chosen, spare[i])
		spare = slices.Delete(spare, i, i+1)
	}
	return chosen
}
