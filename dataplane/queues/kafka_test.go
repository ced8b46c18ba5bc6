package queues

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/model"
	"hooklane/internal/testutil/kafkatest"

	"hooklane/dataplane/conns"
)

func brokerAt(address string) model.Destination {
	return model.Destination{Type: model.DestinationKafka, Brokers: []string{address}, Plaintext: true, Topic: "orders"}
}

func TestAgainstKafka(t *testing.T) {
	b := kafkatest.New(t)
	b.Start()
	admin := b.Admin()
	must(admin.CreateTopic(t.Context(), 7, 1, map[string]*string{"max.message.bytes": new("100000")}, "orders"))
	must(admin.CreateTopic(t.Context(), 1, 1, nil, "private"))
	b.Allow("orders", kadm.OpWrite)
	client := must(kgo.NewClient(kgo.SeedBrokers(b.Plain), kgo.ConsumeTopics("orders"), kgo.DefaultProduceTopic("orders")))
	defer client.Close()
	next := func(t *testing.T) *kgo.Record {
		ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
		defer cancel()
		for {
			fetched := client.PollRecords(ctx, 1)
			if err := fetched.Err(); err != nil {
				t.Fatal(err)
			}
			if !fetched.Empty() {
				return fetched.Records()[0]
			}
		}
	}
	secured := func(address, mechanism, password string) model.Target {
		d := brokerAt(address)
		d.Plaintext, d.SASL, d.Credentials = address == b.BareSASL, mechanism, model.Credentials{ID: kafkatest.User, Secret: password}
		return model.Target{Destination: &d, CA: string(b.Authority.PEM())}
	}

	t.Run("a record has the bytes and the headers, in the partition that Kafka's clients choose", func(t *testing.T) {
		r := newRig(t, conns.Config{})
		to := r.target(brokerAt(b.Plain))
		for i, body := range []string{awkward, "\x00\xff", "", strings.Repeat("a", 90_000), "{}", "{}"} {
			d := delivery(fmt.Sprint("evt_", i), body)
			d.Key, d.Notice = fmt.Sprint("order-", i), "the type is deprecated"
			theirs := must(client.ProduceSync(t.Context(), kgo.KeyStringRecord(d.Key, "")).First()) // which also waits for the leader
			next(t)
			receipt := r.expect(to, d, delivered).Snippet
			got, headers := next(t), map[string]string{}
			for _, h := range got.Headers {
				headers[h.Key] = string(h.Value)
			}
			checkMessage(t, d, got.Value, headers)
			if got.Value == nil || string(got.Key) != d.Key || got.Partition != theirs.Partition || receipt != fmt.Sprintf("partition %d, offset %d", got.Partition, got.Offset) {
				t.Errorf("got %+v with the receipt %q; want partition %d", got, receipt, theirs.Partition)
			}
		}
		r.expect(to, delivery("evt_9", "{}"), delivered)
		if key := string(next(t).Key); key != "evt_9" {
			t.Errorf("with no ordering key, the key is %q", key)
		}
		r.expect(to, delivery("evt_1", strings.Repeat("a", 100_000)), verdict{fault: model.FaultUnfit, words: "max.message.bytes"})
	})

	t.Run("each record of a batch has its own receipt, and one that is too large fails alone", func(t *testing.T) {
		r := newRig(t, conns.Config{})
		var sent []*model.Delivery
		for i := range 40 {
			sent = append(sent, keyed(fmt.Sprint("evt_", i), fmt.Sprint("order-", i%10)))
		}
		large := keyed("evt_large", "order-1")
		large.Body = make([]byte, 100_000)
		got := r.together(r.target(brokerAt(b.Plain)), append(sent, large)...)
		verdict{fault: model.FaultUnfit}.check(t, got[len(sent)])
		for range sent {
			record := next(t)
			i := slices.IndexFunc(sent, func(d *model.Delivery) bool { return d.EventID == string(record.Headers[3].Value) })
			if receipt := fmt.Sprintf("partition %d, offset %d", record.Partition, record.Offset); delivered.check(t, got[i]).Snippet != receipt {
				t.Errorf("the record at %s has the receipt %q", receipt, got[i].Snippet)
			}
		}
	})

	t.Run("each way in", func(t *testing.T) {
		r, mutual := newRig(t, conns.Config{}), secured(b.MutualTLS, "", "")
		pair := b.PEM(must(b.Authority.IssueClient(kafkatest.User)))
		mutual.Auth = model.Auth{Certificate: pair, Key: pair}
		for _, target := range []model.Target{
			secured(b.TLS, "", ""), mutual, secured(b.BareSASL, model.SASLScramSHA512, kafkatest.Password), secured(b.SASL, model.SASLPlain, kafkatest.Password),
			secured(b.SASL, model.SASLScramSHA256, kafkatest.Password), secured(b.SASL, model.SASLScramSHA512, kafkatest.Password),
		} {
			r.expect(r.prepare(target, 0), delivery("evt_1", "{}"), delivered)
		}
	})

	t.Run("each way to be kept out", func(t *testing.T) {
		r := newRig(t, conns.Config{})
		untrusted, private, missing := secured(b.TLS, "", ""), secured(b.SASL, model.SASLPlain, kafkatest.Password), brokerAt(b.Plain)
		untrusted.CA, private.Destination.Topic, missing.Topic = "", "private", "missing"
		r.expect(r.prepare(secured(b.SASL, model.SASLPlain, kafkatest.Password), 0), delivery("evt_1", "{}"), delivered) // leaves a connection that is logged in
		for _, c := range []struct {
			target model.Target
			want   verdict
		}{
			{secured(b.SASL, model.SASLPlain, "wrong"), verdict{status: http.StatusUnauthorized, words: "password"}},
			{secured(b.SASL, model.SASLScramSHA256, "wrong"), verdict{status: http.StatusUnauthorized, words: "password"}},
			{secured(b.BareSASL, model.SASLPlain, kafkatest.Password), verdict{status: http.StatusUnauthorized, words: "mechanism"}},
			{secured(b.TLS, model.SASLPlain, kafkatest.Password), verdict{status: http.StatusUnauthorized, words: "mechanism"}},
			{secured(b.SASL, "", ""), verdict{fault: model.FaultReset, words: "tls and sasl"}},
			{secured(b.Plain, "", ""), verdict{fault: model.FaultReset, words: "TLS"}},
			{untrusted, verdict{fault: model.FaultTLS, words: "ca_certificate"}},
			{private, verdict{status: http.StatusForbidden, words: "ACL"}},
			{model.Target{Destination: &missing}, verdict{status: http.StatusNotFound, words: "does not exist"}},
		} {
			r.expect(r.prepare(c.target, 0), delivery("evt_1", "{}"), c.want)
		}
	})

	t.Run("a quota reads as 429", func(t *testing.T) {
		must(admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("hooklane")}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 100}},
		}}))
		r := newRig(t, conns.Config{})
		to := r.target(brokerAt(b.Plain))
		var got model.Result
		eventually(t, "it is throttled", func() bool {
			got = <-r.start(to, delivery("evt_1", strings.Repeat("a", 90_000)))
			return !got.Delivered()
		})
		if (verdict{status: http.StatusTooManyRequests}).check(t, got).RetryAfter < time.Second {
			t.Errorf("got %+v", got)
		}
	})
}
