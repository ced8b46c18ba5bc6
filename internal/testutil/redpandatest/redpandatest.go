// Package redpandatest gives a test brokers that answer as Redpanda does where it
// differs from Apache Kafka. They are franz-go's fake brokers, on loopback, with
// some answers changed. The changes follow Redpanda's source (24.3) and its docs
// (up to 26.2), and were not compared with a running Redpanda.
package redpandatest

import (
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Options describes a cluster. The zero value is three brokers of 25.3, with default settings.
type Options struct {
	Brokers int
	// NoTopicIDs makes the brokers 25.2 until they get an Upgrade.
	NoTopicIDs bool
	// TieredStorage turns remote read and write on for new topics. As in 24.3, a
	// topic that has them cannot be given delete.retention.ms.
	TieredStorage bool
	// StorageMode is default_redpanda_storage_mode, which brokers have from 26.1 on.
	StorageMode string
	// WriteCaching is write_caching_default.
	WriteCaching bool
	// MinReplicas is minimum_topic_replications.
	MinReplicas int
	// DenyAlter takes away the AlterConfigs permission.
	DenyAlter bool
}

// Cluster is the brokers. Their ids count from 0.
type Cluster struct {
	*kfake.Cluster
	t       testing.TB
	options Options

	mu         sync.Mutex
	id         string
	listeners  []*listener // by broker
	down       map[int32]bool
	recovering bool
	altered    map[string]map[string]*string // settings that were changed, by topic
}

// New starts a cluster that runs until the test ends.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	if options.Brokers == 0 {
		options.Brokers = 3
	}
	c := &Cluster{
		t: t, options: options, id: "redpanda.test",
		down: map[int32]bool{}, altered: map[string]map[string]*string{},
	}
	// Redpanda is some versions behind Kafka. Writes and commits name their topics, and give no ids.
	spoken := kversion.Tip()
	spoken.SetMaxKeyVersion(kmsg.ApiVersions.Int16(), 3)
	spoken.SetMaxKeyVersion(kmsg.Metadata.Int16(), 12)
	spoken.SetMaxKeyVersion(kmsg.Produce.Int16(), 7)
	spoken.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), 8)
	spoken.SetMaxKeyVersion(kmsg.OffsetFetch.Int16(), 7)
	var err error
	c.Cluster, err = kfake.NewCluster(kfake.NumBrokers(options.Brokers), kfake.ListenFn(c.listen), kfake.MaxVersions(spoken))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	c.ControlKey(kmsg.CreateTopics.Int16(), c.createTopics)
	c.ControlKey(kmsg.IncrementalAlterConfigs.Int16(), c.alterTopics)
	return c
}

func (c *Cluster) listen(network, address string) (net.Listener, error) {
	inner, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	l := &listener{Listener: inner, cluster: c}
	l.noTopicIDs.Store(c.options.NoTopicIDs)
	c.listeners = append(c.listeners, l)
	return l, nil
}

// AddBroker lets one more broker join.
func (c *Cluster) AddBroker() {
	c.t.Helper()
	if _, _, err := c.AddNode(-1, 0); err != nil {
		c.t.Fatal(err)
	}
}

// Upgrade restarts brokers as 25.3, which tells topics' ids.
func (c *Cluster) Upgrade(brokers ...int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, broker := range brokers {
		c.listeners[broker].noTopicIDs.Store(false)
		c.listeners[broker].hangUp()
	}
}

// Unlist leaves a broker out of Metadata's list, while its partitions still name it
// as their leader. Redpanda answers so from a broker's death to the next election.
func (c *Cluster) Unlist(broker int32) (undo func()) {
	return c.toggle(func(on bool) { c.down[broker] = on })
}

// Initializing gives the cluster the id that it has in its first seconds.
func (c *Cluster) Initializing() (undo func()) {
	return c.toggle(func(on bool) {
		c.id = "redpanda.test"
		if on {
			c.id = "redpanda.initializing"
		}
	})
}

// Loading makes the brokers deny a topic's partitions in all but Metadata, as one
// does that has yet to load them.
func (c *Cluster) Loading(topic string) (undo func()) {
	keys := []kmsg.Key{kmsg.ListOffsets, kmsg.Produce, kmsg.Fetch}
	return c.Fault(kfake.Fault{Keys: keys, Topic: topic, Err: kerr.UnknownTopicOrPartition, Count: -1}).Remove
}

// RecoveryMode restarts the brokers in the mode in which they serve no records and no groups.
func (c *Cluster) RecoveryMode() (undo func()) {
	whole := []kmsg.Key{kmsg.Fetch, kmsg.InitProducerID, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup}
	parts := []kmsg.Key{kmsg.Produce, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch, kmsg.CreateTopics}
	faults := c.Fault(
		kfake.Fault{Keys: whole, TopLevel: true, Err: kerr.PolicyViolation, Count: -1},
		kfake.Fault{Keys: parts, Err: kerr.PolicyViolation, Count: -1},
	)
	leave := c.toggle(func(on bool) {
		c.recovering = on
		for _, l := range c.listeners {
			l.hangUp()
		}
	})
	return func() {
		faults.Remove()
		leave()
	}
}

func (c *Cluster) toggle(set func(on bool)) (undo func()) {
	locked := func(on bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		set(on)
	}
	locked(true)
	return func() { locked(false) }
}

// versionsWithoutIDs are the last versions of requests before topics had ids.
var versionsWithoutIDs = map[kmsg.Key]int16{
	kmsg.Metadata: 8, kmsg.Fetch: 11, kmsg.CreateTopics: 6, kmsg.DeleteTopics: 5,
}

// edit turns a fake broker's answer into Redpanda's.
func (c *Cluster) edit(response kmsg.Response, noTopicIDs bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch r := response.(type) {
	case *kmsg.ApiVersionsResponse:
		for i, api := range r.ApiKeys {
			if last, ok := versionsWithoutIDs[kmsg.Key(api.ApiKey)]; ok && noTopicIDs {
				r.ApiKeys[i].MaxVersion = last
			}
		}
	case *kmsg.MetadataResponse:
		r.ClusterID = new(c.id)
		r.Brokers = slices.DeleteFunc(r.Brokers, func(b kmsg.MetadataResponseBroker) bool { return c.down[b.NodeID] })
		for _, t := range r.Topics {
			for i := range t.Partitions {
				c.editPartition(*t.Topic, &t.Partitions[i])
			}
		}
	case *kmsg.DescribeConfigsResponse:
		for i := range r.Resources {
			c.editSettings(&r.Resources[i])
		}
	}
}

func (c *Cluster) editPartition(topic string, p *kmsg.MetadataResponseTopicPartition) {
	if c.recovering {
		p.ErrorCode, p.Leader, p.LeaderEpoch = kerr.PolicyViolation.Code, -1, -1
	}
	for broker := range int32(len(c.listeners)) {
		if len(p.Replicas) < c.alteredReplicas(topic) && !slices.Contains(p.Replicas, broker) {
			p.Replicas = append(p.Replicas, broker)
		}
	}
	p.ISR = p.Replicas
}
