package queues

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"hooklane/dataplane/conns"
	"hooklane/dataplane/sign"
	"hooklane/internal/model"
	streamkafka "hooklane/internal/stream/kafka"
	"hooklane/resolver"
)

// maxThrottleWait is how long an attempt waits for a broker's throttle to end. A longer throttle is left to the lane.
const maxThrottleWait = time.Second

var kafkaProtocol = protocol{
	name: "Kafka", hangUpAdvice: "the destination's tls and sasl, and that the broker is Kafka 2.1 or later",
}

// kafka produces records to their partitions' leaders, and waits for all replicas in sync.
type kafka struct {
	*model.Destination
	seeds     []resolver.URL
	mechanism sasl.Mechanism // nil without SASL
	scramSlot chan struct{}  // holds an element while one of the endpoint's logins is computing

	firstSeed      atomic.Uint32
	metadata       atomic.Pointer[topicMetadata]
	throttledUntil atomic.Int64 // a model.Millis
}

func newKafka(d *model.Destination, seeds []resolver.URL) (service, error) {
	login := streamkafka.SASL{Mechanism: d.SASL, User: d.Credentials.ID, Password: d.Credentials.Secret}
	mechanism, err := streamkafka.NewMechanism(login)
	return &kafka{Destination: d, seeds: seeds, mechanism: mechanism, scramSlot: make(chan struct{}, 1)}, err
}

// With this many partitions, a response is still within maxKafkaResponseBytes.
func (*kafka) batching() batching { return batching{maxMessages: 100} }

func (*kafka) prepare(m *message, signer *sign.Signer) model.Result {
	m.sign(signer)
	return model.Result{}
}

func (k *kafka) put(b *batch) {
	if r, gaveUp := k.waitForThrottle(b); gaveUp {
		b.finish(r)
	} else if known := k.metadata.Load(); known != nil && time.Now().Before(known.expires) {
		k.produce(b, known, k.finishOrRefresh)
	} else {
		k.refreshAndProduce(b)
	}
}

func (k *kafka) refreshAndProduce(b *batch) {
	fresh, failed := k.fetchMetadata(b)
	if fresh == nil {
		b.finish(failed)
		return
	}
	k.metadata.Store(fresh)
	k.produce(b, fresh, (*batch).finish)
}

// finishOrRefresh is finish after a request that went by old metadata. A leader that has moved is not a failure yet.
func (k *kafka) finishOrRefresh(b *batch, request model.Result) {
	var misdirected, answered []*message
	for _, m := range b.messages {
		if suggestsStaleMetadata(resultOf(m, request)) && !b.ended() {
			misdirected = append(misdirected, m)
		} else {
			answered = append(answered, m)
		}
	}
	var finishing sync.WaitGroup
	defer finishing.Wait()
	if len(misdirected) > 0 {
		finishing.Go(func() { k.refreshAndProduce(b.part(misdirected...)) })
	}
	if len(answered) > 0 {
		b.part(answered...).finish(request)
	}
}

// suggestsStaleMetadata reports whether a result may come from asking the wrong broker.
func suggestsStaleMetadata(r model.Result) bool {
	return r.Fault != "" && r.Fault != model.FaultUnfit || r.StatusCode == http.StatusServiceUnavailable ||
		r.StatusCode == http.StatusNotFound
}

// waitForThrottle obeys a quota. A broker takes the record that exceeds one, and then asks for a pause.
func (k *kafka) waitForThrottle(b *batch) (r model.Result, gaveUp bool) {
	wait := time.Until(model.Millis(k.throttledUntil.Load()).Time())
	if wait > min(maxThrottleWait, b.to.timeout/4) {
		r = throttled("the broker asked for a pause, of which " + wait.Round(time.Millisecond).String() + " is left")
		r.RetryAfter = wait
		return r, true
	}
	if wait > 0 {
		select {
		case <-time.After(wait):
		case <-b.ctx.Done():
		}
	}
	return r, false
}

// exchangeLoggedIn runs an exchange with a broker, after a SASL login if the connection needs one.
func (k *kafka) exchangeLoggedIn(b *batch, broker resolver.URL, run exchange) model.Result {
	return b.exchangeWith(broker, kafkaProtocol, func(c *queueConn) (model.Result, error) {
		if k.mechanism != nil && !c.loggedIn {
			if r, err := k.logIn(b, c); !c.loggedIn {
				c.mustClose = true
				return r, err
			}
		}
		return run(c)
	})
}

// produce sends each leader its part of a batch, all at once, and calls done for each part.
func (k *kafka) produce(b *batch, topic *topicMetadata, done func(part *batch, request model.Result)) {
	byLeader := map[int32]map[int32][]*message{} // and then by partition
	for _, m := range b.messages {
		partition := topic.partitionOf(m.recordKey())
		leader := topic.leaders[partition]
		if byLeader[leader] == nil {
			byLeader[leader] = map[int32][]*message{}
		}
		byLeader[leader][partition] = append(byLeader[leader][partition], m)
	}
	var producing sync.WaitGroup
	defer producing.Wait()
	for leader, byPartition := range byLeader {
		producing.Go(func() {
			part := b.part(slices.Concat(slices.Collect(maps.Values(byPartition))...)...)
			request := k.produceTo(part, topic.brokers[leader], byPartition)
			if slices.ContainsFunc(part.messages, func(m *message) bool { return suggestsStaleMetadata(resultOf(m, request)) }) {
				k.metadata.CompareAndSwap(topic, nil)
			}
			done(part, request)
		})
	}
}

func (m *message) recordKey() []byte { return []byte(cmp.Or(m.Key, m.EventID)) }

// produceTo takes the address of the partitions' leader, which is empty if they have none.
func (k *kafka) produceTo(b *batch, address string, byPartition map[int32][]*message) model.Result {
	if address == "" {
		return kafkaRefusal(kerr.LeaderNotAvailable.Code)
	}
	leader, err := b.sender.pool.ParseURL(k.BrokerURL(address))
	if err != nil {
		return conns.Failure(model.FaultProtocol,
			"the partition's leader has no valid address: check the brokers' advertised.listeners")
	}
	request := produceRequest(k.Topic, byPartition, b.to.timeout)
	return k.exchangeLoggedIn(b, leader, func(c *queueConn) (model.Result, error) {
		response := kmsg.ProduceResponse{Version: request.Version}
		if err := kafkaCall(c, request, &response); err != nil {
			return model.Result{}, err
		}
		if pause := time.Duration(response.ThrottleMillis) * time.Millisecond; pause > 0 {
			k.throttledUntil.Store(int64(model.MillisOf(time.Now().Add(min(pause, model.MaxRetryAfter)))))
		}
		return accepted(""), kafkaVerdicts(&response, byPartition)
	})
}

// kafkaVerdicts gives each message the verdict on its partition.
func kafkaVerdicts(response *kmsg.ProduceResponse, byPartition map[int32][]*message) error {
	if len(response.Topics) != 1 {
		return errMalformed
	}
	answers := response.Topics[0].Partitions
	for partition, messages := range byPartition {
		at := slices.IndexFunc(answers, func(a kmsg.ProduceResponseTopicPartition) bool { return a.Partition == partition })
		if at < 0 {
			return errMalformed
		}
		for i, m := range messages {
			if code := answers[at].ErrorCode; code != 0 {
				m.verdict = new(kafkaRefusal(code))
			} else {
				m.verdict = new(accepted(fmt.Sprintf("partition %d, offset %d", partition, answers[at].BaseOffset+int64(i))))
			}
		}
	}
	return nil
}

func kafkaRefusal(code int16) model.Result {
	err := kerr.TypedErrorForCode(code)
	switch detail := err.Message; err {
	case kerr.ThrottlingQuotaExceeded:
		return throttled(detail)
	case kerr.MessageTooLarge, kerr.RecordListTooLarge:
		return unfit("the record is larger than the topic allows: raise its max.message.bytes, or "+makeSmaller, detail)
	case kerr.InvalidRecord:
		return unfit("the broker found the record invalid: check what the topic validates", detail)
	case kerr.SaslAuthenticationFailed:
		return refused(http.StatusUnauthorized, "the broker refused the username or the password: check them, "+
			"and that the user is set up for this mechanism", detail)
	case kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState:
		return refused(http.StatusUnauthorized,
			"the broker's port does not offer this SASL mechanism: check the destination's sasl", detail)
	case kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed:
		return refused(http.StatusForbidden, "the user may not write to the topic: give it an ACL for Write", detail)
	case kerr.UnknownTopicOrPartition, kerr.InvalidTopicException:
		return refused(http.StatusNotFound, "the topic does not exist: create it, or check its name", detail)
	default:
		if err.Retriable {
			return refused(http.StatusServiceUnavailable,
				"the partition cannot be written to now: check its leader and replicas", detail)
		}
		return refused(http.StatusInternalServerError, "the broker did not take the record", detail)
	}
}
