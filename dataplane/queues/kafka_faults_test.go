package queues

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"hooklane/internal/model"
	"hooklane/internal/testutil/kafkatest"

	"hooklane/dataplane/conns"
)

func produced(code int16) *kmsg.ProduceResponse {
	return &kmsg.ProduceResponse{Topics: []kmsg.ProduceResponseTopic{{Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: code}}}}}
}

func (r *rig) says(response kmsg.Response) string {
	return kafkatest.Play(r.t, func(kmsg.Key) kmsg.Response { return response })
}

func TestABrokerAdvertisedAtAForbiddenAddress(t *testing.T) {
	r := newRig(t, conns.Config{})
	port := r.forbidden()
	for host, want := range map[string]verdict{
		"inside.example": blocked, "127.0.0.2": blocked, "::ffff:127.0.0.2": blocked,
		"2130706434": {fault: model.FaultProtocol, words: "advertised.listeners"}, "": {fault: model.FaultProtocol, words: "advertised.listeners"},
	} {
		r.expect(r.target(brokerAt(r.says(kafkatest.LedBy(net.JoinHostPort(host, strconv.Itoa(port)))))), delivery("evt_1", "{}"), want)
	}
}

func TestOneSeedIsEnough(t *testing.T) {
	r := newRig(t, conns.Config{})
	forbidden, down := fmt.Sprint("inside.example:", r.forbidden()), r.listen(func(conn net.Conn) { _, _ = conn.Read(make([]byte, 1)) })
	d := brokerAt("")
	d.Brokers = []string{forbidden, down, r.says(kafkatest.LedBy(r.says(produced(0))))}
	r.expect(r.target(d), delivery("evt_1", "{}"), delivered)
	for _, d.Brokers = range [][]string{{forbidden, down}, {down, forbidden}} { // the one that is down may come back
		r.expect(r.target(d), delivery("evt_1", "{}"), verdict{fault: model.FaultReset})
	}
}

func TestALeaderThatMovesCostsNoAttempt(t *testing.T) {
	r := newRig(t, conns.Config{})
	var moved atomic.Bool
	var asked atomic.Int32
	second, first := r.says(produced(0)), kafkatest.Play(t, func(kmsg.Key) kmsg.Response {
		if moved.Load() {
			return produced(kerr.NotLeaderForPartition.Code)
		}
		return produced(0)
	})
	to := r.target(brokerAt(kafkatest.Play(t, func(kmsg.Key) kmsg.Response {
		if asked.Add(1); moved.Load() {
			return kafkatest.LedBy(second)
		}
		return kafkatest.LedBy(first)
	})))
	for i := range 6 {
		moved.Store(i >= 3)
		r.expect(to, delivery("evt_1", "{}"), delivered)
	}
	if asked.Load() != 2 {
		t.Errorf("metadata was asked for %d times", asked.Load())
	}
}

func TestAnswersOfBrokers(t *testing.T) {
	r := newRig(t, conns.Config{})
	leader := r.says(produced(0))
	leaderless, stray, huge := kafkatest.LedBy(leader), kafkatest.LedBy(leader), kafkatest.LedBy(leader)
	leaderless.Topics[0].Partitions[0].Leader, stray.Topics[0].Partitions[0].Partition = -1, 9
	huge.Topics[0].Partitions = make([]kmsg.MetadataResponseTopicPartition, 20_000)
	garbled := verdict{fault: model.FaultProtocol, words: "Kafka"}
	for _, c := range []struct {
		metadata kmsg.Response
		want     verdict
	}{
		{leaderless, verdict{status: http.StatusServiceUnavailable}},
		{stray, garbled},
		{new(kmsg.MetadataResponse), garbled},
		{huge, verdict{fault: model.FaultProtocol, words: "too long"}},
		{kafkatest.LedBy(r.says(new(kmsg.ProduceResponse))), garbled},
		{kafkatest.LedBy(r.says(produced(kerr.NotEnoughReplicas.Code))), verdict{status: http.StatusServiceUnavailable, words: "replicas"}},
		{kafkatest.LedBy(r.says(produced(kerr.ThrottlingQuotaExceeded.Code))), verdict{status: http.StatusTooManyRequests}},
		{kafkatest.LedBy(r.says(produced(30_000))), verdict{status: http.StatusInternalServerError}},
	} {
		r.expect(r.target(brokerAt(r.says(c.metadata))), delivery("evt_1", "{}"), c.want)
	}
}

func TestABrokerCannotMakeSCRAMCostly(t *testing.T) {
	r := newRig(t, conns.Config{})
	d := brokerAt(kafkatest.Play(t, func(key kmsg.Key) kmsg.Response {
		if key == kmsg.SASLHandshake {
			return new(kmsg.SASLHandshakeResponse)
		}
		return &kmsg.SASLAuthenticateResponse{SASLAuthBytes: []byte("r=nonce,s=c2FsdA==,i=1000000")}
	}))
	d.SASL, d.Credentials = model.SASLScramSHA512, model.Credentials{ID: "user", Secret: "password"}
	r.expect(r.target(d), delivery("evt_1", "{}"), verdict{fault: model.FaultProtocol, words: "iterations"})
}

// costly is a mechanism of one step, which lasts until it is let go.
type costly struct {
	begun   *atomic.Int32
	release <-chan struct{}
}

func (costly) Name() string { return model.SASLScramSHA512 }

func (c costly) Authenticate(context.Context, string) (sasl.Session, []byte, error) {
	return c, nil, nil
}

func (c costly) Challenge([]byte) (bool, []byte, error) {
	c.begun.Add(1)
	<-c.release
	return true, nil, nil
}

func TestSCRAMCannotTakeEveryCore(t *testing.T) {
	const endpoints, each = 3, 4
	for cores, want := range map[int]int32{2: 1, 8: 2, 64: endpoints} {
		usual := runtime.GOMAXPROCS(cores)
		r := newRig(t, conns.Config{})
		runtime.GOMAXPROCS(usual)
		var challenged, begun atomic.Int32
		broker := brokerAt(kafkatest.Play(t, func(key kmsg.Key) kmsg.Response {
			switch key {
			case kmsg.SASLHandshake:
				return new(kmsg.SASLHandshakeResponse)
			case kmsg.SASLAuthenticate:
				challenged.Add(1)
				return &kmsg.SASLAuthenticateResponse{SASLAuthBytes: []byte("r=nonce,s=c2FsdA==,i=16384")}
			}
			return &kmsg.MetadataResponse{Topics: []kmsg.MetadataResponseTopic{{ErrorCode: kerr.UnknownTopicOrPartition.Code}}}
		}))
		release := make(chan struct{})
		var started []results
		for range endpoints {
			to := r.target(broker)
			to.service.(*kafka).mechanism = costly{&begun, release}
			for range each {
				started = append(started, r.startAlone(to, delivery("evt_1", "{}")))
			}
		}
		eventually(t, "all have their challenge", func() bool { return challenged.Load() == endpoints*each && begun.Load() >= want })
		r.expect(r.target(broker), delivery("evt_1", "{}"), verdict{status: http.StatusNotFound}) // with no SCRAM, it waits for none
		if got := begun.Load(); got != want {
			t.Errorf("on %d cores, %d logins compute at once, not %d", cores, got, want)
		}
		close(release)
		for _, done := range started {
			verdict{status: http.StatusNotFound}.check(t, <-done)
		}
	}
}

func FuzzMetadataCostsLittleMoreThanItsSize(f *testing.F) {
	good := kafkatest.LedBy(host + ":9092")
	good.Version = metadataVersion
	f.Add(good.AppendTo(nil))
	for claim := range len(good.AppendTo(nil)) - 4 { // each length in turn claims all that follows
		response := append(good.AppendTo(nil), make([]byte, 200_000)...)
		binary.BigEndian.PutUint32(response[claim:], 200_000)
		f.Add(response)
	}
	f.Fuzz(func(t *testing.T, response []byte) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		found, _, _ := readMetadata(response)
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; spent > uint64(16*len(response)+1<<20) {
			t.Errorf("%d bytes took %d", len(response), spent)
		}
		if found != nil && int(found.partitionOf([]byte("key"))) >= len(found.leaders) {
			t.Error("it chose a partition that does not exist")
		}
	})
}
