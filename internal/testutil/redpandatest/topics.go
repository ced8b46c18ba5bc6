package redpandatest

import (
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// createTopics refuses what Redpanda would, and gives the rest the cluster's defaults.
// It takes one topic in a request.
func (c *Cluster) createTopics(request kmsg.Request) (kmsg.Response, error, bool) { //nolint:revive // kfake's order
	c.KeepControl()
	c.mu.Lock()
	defer c.mu.Unlock()
	topic := &request.(*kmsg.CreateTopicsRequest).Topics[0]
	settings := map[string]string{
		"redpanda.remote.read":  strconv.FormatBool(c.options.TieredStorage),
		"redpanda.remote.write": strconv.FormatBool(c.options.TieredStorage),
		"write.caching":         strconv.FormatBool(c.options.WriteCaching),
		"delete.retention.ms":   "-1",
		"redpanda.storage.mode": c.options.StorageMode,
	}
	for _, setting := range topic.Configs {
		settings[setting.Name] = *setting.Value
	}
	if c.options.StorageMode == "" { // a setting that Redpanda does not know is ignored
		delete(settings, "redpanda.storage.mode")
	}

	code, message := c.refusal(int(topic.ReplicationFactor), settings)
	if code == nil {
		topic.Configs = nil
		for name, value := range settings {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
		}
		return nil, nil, false
	}
	response := request.ResponseKind().(*kmsg.CreateTopicsResponse)
	response.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: topic.Topic, ErrorCode: code.Code, ErrorMessage: &message}}
	return response, nil, true
}

func (c *Cluster) refusal(replicas int, settings map[string]string) (*kerr.Error, string) {
	remote := settings["redpanda.remote.read"] == "true" || settings["redpanda.remote.write"] == "true"
	switch {
	case replicas%2 == 0:
		return kerr.InvalidReplicationFactor, "the replication factor is even"
	case replicas < c.options.MinReplicas:
		return kerr.InvalidReplicationFactor, "the replication factor is below the cluster's minimum"
	case replicas > len(c.listeners):
		return kerr.InvalidReplicationFactor, "the cluster has too few brokers"
	case remote && settings["delete.retention.ms"] != "-1":
		return kerr.InvalidConfig, "delete.retention.ms does not go with remote read or write"
	}
	return nil, ""
}

// alterTopics stores settings beside the fake brokers, which refuse Redpanda's.
func (c *Cluster) alterTopics(request kmsg.Request) (kmsg.Response, error, bool) { //nolint:revive // kfake's order
	c.KeepControl()
	c.mu.Lock()
	defer c.mu.Unlock()
	response := request.ResponseKind().(*kmsg.IncrementalAlterConfigsResponse)
	for _, topic := range request.(*kmsg.IncrementalAlterConfigsRequest).Resources {
		answer := kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: topic.ResourceType, ResourceName: topic.ResourceName,
		}
		if c.options.DenyAlter {
			answer.ErrorCode = kerr.TopicAuthorizationFailed.Code
			topic.Configs = nil
		}
		for _, setting := range topic.Configs {
			if c.altered[topic.ResourceName] == nil {
				c.altered[topic.ResourceName] = map[string]*string{}
			}
			c.altered[topic.ResourceName][setting.Name] = setting.Value
		}
		response.Resources = append(response.Resources, answer)
	}
	return response, nil, true
}

func (c *Cluster) alteredReplicas(topic string) (n int) {
	if value := c.altered[topic]["replication.factor"]; value != nil {
		n, _ = strconv.Atoi(*value) // what is no number changes nothing
	}
	return n
}

func (c *Cluster) editSettings(topic *kmsg.DescribeConfigsResponseResource) {
	settings := map[string]*string{}
	for _, setting := range topic.Configs {
		settings[setting.Name] = setting.Value
	}
	maps.Copy(settings, c.altered[topic.ResourceName])
	delete(settings, "min.insync.replicas") // Raft takes its place
	topic.Configs = nil
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		topic.Configs = append(topic.Configs, kmsg.DescribeConfigsResponseResourceConfig{Name: name, Value: settings[name]})
	}
}
