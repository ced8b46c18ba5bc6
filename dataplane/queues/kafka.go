package queues

import (
	"cmp"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"hooklane/internal/model"
	streamkafka "hooklane/internal/stream/kafka"
	"hooklane/resolver"

	"hooklane/dataplane/conns"
)

// maxThrottleWait is how long an attempt waits for a broker's throttle to end. A longer throttle is left to the lane.
const maxThrottleWait = time.Second

var kafkaProtocol = protocol{
	name: "Kafka", hangUpAdvice: "the destination's tls and sasl, and that the broker is Kafka 2.1 or later",
}

// kafka produces each record by itself, to its partition's leader, and waits for all replicas in sync.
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

func (k *kafka) put(a *queueAttempt) model.Result {
	if r, gaveUp := k.waitForThrottle(a); gaveUp {
		return r
	}
	if known := k.metadata.Load(); known != nil && time.Now().Before(known.expires) {
		// If the metadata is stale, the leader has moved, which is not a failure yet.
		if r := k.produce(a, known); !suggestsStaleMetadata(r) || a.ended() {
			return r
		}
	}
	fresh, failed := k.fetchMetadata(a)
	if fresh == nil {
		return failed
	}
	k.metadata.Store(fresh)
	return k.produce(a, fresh)
}

// suggestsStaleMetadata reports whether a result may come from asking the wrong broker.
func suggestsStaleMetadata(r model.Result) bool {
	return r.Fault != "" && r.Fault != model.FaultUnfit || r.StatusCode == http.StatusServiceUnavailable ||
		r.StatusCode == http.StatusNotFound
}

// waitForThrottle obeys a quota. A broker takes the record that exceeds one, and then asks for a pause.
func (k *kafka) waitForThrottle(a *queueAttempt) (r model.Result, gaveUp bool) {
	wait := time.Until(model.Millis(k.throttledUntil.Load()).Time())
	if wait > min(maxThrottleWait, a.to.timeout/4) {
		r = throttled("the broker asked for a pause, of which " + wait.Round(time.Millisecond).String() + " is left")
		r.RetryAfter = wait
		return r, true
	}
	if wait > 0 {
		select {
		case <-time.After(wait):
		case <-a.ctx.Done():
		}
	}
	return r, false
}

// exchangeLoggedIn runs an exchange with a broker, after a SASL login if the connection needs one.
func (k *kafka) exchangeLoggedIn(a *queueAttempt, broker resolver.URL, run exchange) model.Result {
	return a.exchangeWith(broker, kafkaProtocol, func(c *queueConn) (model.Result, error) {
		if k.mechanism != nil && !c.loggedIn {
			if r, err := k.logIn(a, c); !c.loggedIn {
				c.mustClose = true
				return r, err
			}
		}
		return run(c)
	})
}

func (k *kafka) produce(a *queueAttempt, topic *topicMetadata) (r model.Result) {
	defer func() {
		if suggestsStaleMetadata(r) {
			k.metadata.CompareAndSwap(topic, nil)
		}
	}()
	key := []byte(cmp.Or(a.Key, a.EventID))
	partition := topic.partitionOf(key)
	address, hasLeader := topic.brokers[topic.leaders[partition]]
	if !hasLeader {
		return kafkaRefusal(kerr.LeaderNotAvailable.Code)
	}
	leader, err := a.sender.pool.ParseURL(k.BrokerURL(address))
	if err != nil {
		return conns.Failure(model.FaultProtocol,
			"the partition's leader has no valid address: check the brokers' advertised.listeners")
	}
	request := produceRequest(k.Topic, partition, recordBatch(key, a.Body, a.headers()), a.to.timeout)
	return k.exchangeLoggedIn(a, leader, func(c *queueConn) (model.Result, error) {
		response := kmsg.ProduceResponse{Version: request.Version}
		if err := kafkaCall(c, request, &response); err != nil {
			return model.Result{}, err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return model.Result{}, errMalformed
		}
		if pause := time.Duration(response.ThrottleMillis) * time.Millisecond; pause > 0 {
			k.throttledUntil.Store(int64(model.MillisOf(time.Now().Add(min(pause, model.MaxRetryAfter)))))
		}
		written := response.Topics[0].Partitions[0]
		if written.ErrorCode != 0 {
			return kafkaRefusal(written.ErrorCode), nil
		}
		return accepted(fmt.Sprintf("partition %d, offset %d", partition, written.BaseOffset)), nil
	})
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
