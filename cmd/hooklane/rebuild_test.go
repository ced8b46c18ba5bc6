package main

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/testutil/pgtest"
)

func (c cluster) deleteTopic(name string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(c.brokers, ",")...), kgo.DisableClientMetrics())
	must(c.t, err)
	defer client.Close()
	admin := kadm.NewClient(client)
	topics, err := admin.ListTopics(c.t.Context(), c.prefix+name)
	must(c.t, err)
	leader := client.Broker(int(topics[c.prefix+name].Partitions[0].Leader))
	_, err = admin.DeleteTopic(c.t.Context(), c.prefix+name)
	must(c.t, err)

	// The controller has agreed, but the leader serves the topic until it hears of that.
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = -1 // the end
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{
		{Topic: c.prefix + name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}},
	}
	for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		answer, err := request.RequestWith(c.t.Context(), leader)
		must(c.t, err)
		if answer.Topics[0].Partitions[0].ErrorCode != 0 {
			return
		}
	}
	c.t.Fatalf("the broker still serves %s", name)
}

func (c cluster) rebuild(flags ...string) *child {
	return spawn(c.t, hooklane(c.t, append([]string{"config", "rebuild", "--brokers", c.brokers, "--topic-prefix", c.prefix}, flags...)...))
}

func TestALostConfigTopicIsRebuilt(t *testing.T) {
	c := newCluster(t)
	masterKey, database := c.giveKeys(), pgtest.URL(t)
	c.start("--roles", "api,recorder", "--database", database)
	node, ops := c.startApart("--roles", "node")
	c.awaitReady(ops)
	r := c.newReceiver()
	c.register(r)
	c.publish("before")
	r.awaitDelivered("before")
	c.post(http.StatusCreated, "/v1/event_types", `{"name":"order.paid","sunset":"2027-03-01"}`)

	c.deleteTopic("config")
	c.publish("lost")
	node.fail("hooklane config rebuild")

	// The next node makes the topic, and the replica's own publishing does not complete it.
	_, ops = c.startApart("--roles", "node")
	c.awaitStatus(http.StatusOK, http.MethodPatch, "/v1/tenants/"+testTenant, `{"weight":2}`)
	c.publish("meanwhile")
	c.rebuild("--master-key", masterKey, "--database", pgtest.URL(t)).fail("no API has ever used it")
	if why := c.expect(http.StatusServiceUnavailable, http.MethodGet, ops+"/ready", ""); !strings.Contains(why, "config topic") {
		t.Errorf("/ready says %s", why)
	}
	r.expectNone("lost", "meanwhile")

	rebuild := c.rebuild("--master-key", masterKey, "--database", database)
	rebuild.succeed()
	rebuild.await("is complete; objects written: 3")
	r.awaitDelivered("lost", "meanwhile")
	later := c.newReceiver()
	c.register(later)
	c.publish("after")
	if later.await("after", http.StatusOK).notice == "" {
		t.Error("the event type was not rebuilt")
	}
}

func TestANodeStopsWhenTheConfigTopicIsMadeAnewUnderIt(t *testing.T) {
	c := newCluster(t)
	masterKey := c.giveKeys()
	c.start("--roles", "api,recorder")
	node, ops := c.startApart("--roles", "node")
	c.awaitReady(ops)
	r := c.newReceiver()
	c.register(r)

	// The new topic is as long as the old one, so only its identity gives it away.
	must(t, node.cmd.Process.Signal(syscall.SIGSTOP))
	c.deleteTopic("config")
	c.rebuild("--master-key", masterKey, "--data-dir", c.dataDir).succeed()
	must(t, node.cmd.Process.Signal(syscall.SIGCONT))
	node.fail("was made anew")

	c.publish("after")
	c.startApart("--roles", "node")
	r.awaitDelivered("after")
}
