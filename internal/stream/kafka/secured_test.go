package kafka_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/VictoriaMetrics/metrics"
	"github.com/twmb/franz-go/pkg/kadm"

	"hooklane/internal/certs"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/kafkatest"
)

// TestOnABrokerOfItsOwn shares one among its cases, because it is slow to start.
func TestOnABrokerOfItsOwn(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	b.Start()
	t.Run("ways in", func(t *testing.T) { testWaysIn(t, b) })
	t.Run("refusals", func(t *testing.T) { testRefusals(t, b) })
	t.Run("permissions", func(t *testing.T) { testPermissions(t, b) })
	t.Run("compaction", func(t *testing.T) { testCompaction(t, b) })
	t.Run("trimming", func(t *testing.T) { testTrimming(t, b) })
	t.Run("outage", func(t *testing.T) { testOutage(t, b) })
}

func login(mechanism string) kafka.SASL {
	return kafka.SASL{Mechanism: mechanism, User: kafkatest.User, Password: kafkatest.Password}
}

func asUser(b *kafkatest.Broker, mechanism string) kafka.Config {
	return kafka.Config{Brokers: []string{b.SASL}, TLS: &tls.Config{RootCAs: b.Authority.Pool()}, SASL: login(mechanism)}
}

// certified presents a certificate even to a broker that does not list its issuer.
func certified(t *testing.T, b *kafkatest.Broker, issuer *certs.Authority) *tls.Config {
	c, err := issuer.IssueClient(kafkatest.User)
	must(t, err)
	return &tls.Config{
		RootCAs:              b.Authority.Pool(),
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c, nil },
	}
}

func testWaysIn(t *testing.T, b *kafkatest.Broker) {
	b.Allow("in.", kadm.OpCreate, kadm.OpDescribeConfigs, kadm.OpRead, kadm.OpWrite)
	for name, config := range map[string]kafka.Config{
		"tls":        {Brokers: []string{b.TLS}, TLS: &tls.Config{RootCAs: b.Authority.Pool()}},
		"mutual-tls": {Brokers: []string{b.MutualTLS}, TLS: certified(t, b, b.Authority)},
		"plain":      asUser(b, "plain"),
		"scram-256":  asUser(b, "SCRAM-SHA-256"),
		"scram-512":  asUser(b, "scram-sha-512"),
		"bare-scram": {Brokers: []string{b.BareSASL}, SASL: login("SCRAM-SHA-512")},
	} {
		t.Run(name, func(t *testing.T) {
			s, topic := open(t, config), "in."+name
			must(t, s.Ensure(t.Context(), stream.Topic{Name: topic, Partitions: 1}))
			must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 0, 2)))
			m := join(t, s, stream.Group{Name: topic, Topics: []string{topic}})
			records := streamtest.Poll(t, m, 2)
			wantValues(t, records, "0", "1")
			must(t, m.Commit(t.Context(), streamtest.After(records)))
		})
	}
}

func testRefusals(t *testing.T, b *kafkatest.Broker) {
	stranger, err := certs.NewAuthority()
	must(t, err)
	trusting := &tls.Config{RootCAs: b.Authority.Pool()}
	const typo = kafkatest.Password + "-typo"
	mistyped := func(mechanism string) kafka.SASL {
		return kafka.SASL{Mechanism: mechanism, User: kafkatest.User, Password: typo}
	}
	for _, c := range []struct {
		broker string
		tls    *tls.Config
		sasl   kafka.SASL
		want   string
	}{
		{b.SASL, trusting, mistyped("PLAIN"), "password is wrong"},
		{b.SASL, trusting, mistyped("SCRAM-SHA-256"), "password is wrong"},
		{b.SASL, trusting, mistyped("SCRAM-SHA-512"), "password is wrong"},
		{b.SASL, trusting, kafka.SASL{}, "requires SASL (OAUTHBEARER, PLAIN, SCRAM-SHA-256, SCRAM-SHA-512)"},
		{b.BareSASL, nil, kafka.SASL{}, "requires SASL (SCRAM-SHA-512)"},
		{b.BareSASL, nil, login("PLAIN"), "does not offer PLAIN, only SCRAM-SHA-512"},
		{b.Plain, nil, login("PLAIN"), "takes no SASL"},
		{b.TLS, &tls.Config{RootCAs: stranger.Pool()}, kafka.SASL{}, "unknown authority"},
		{b.TLS, &tls.Config{RootCAs: b.Authority.Pool(), ServerName: "other.example"}, kafka.SASL{}, "other.example"},
		{b.Plain, trusting, kafka.SASL{}, "speaks plain text, but TLS is on"},
		{b.BareSASL, trusting, login("SCRAM-SHA-512"), "speaks plain text, but TLS is on"},
		{b.TLS, nil, kafka.SASL{}, "speaks TLS, but TLS is off"},
		{b.SASL, nil, login("PLAIN"), "speaks TLS, but TLS is off"},
		{b.MutualTLS, trusting, kafka.SASL{}, "requires a client certificate"},
		{b.MutualTLS, &tls.Config{RootCAs: b.Authority.Pool(), MaxVersion: tls.VersionTLS12}, kafka.SASL{}, "requires a client certificate"},
		{b.MutualTLS, certified(t, b, stranger), kafka.SASL{}, "refused the client certificate"},
	} {
		log := &recordedLog{}
		_, err := kafka.Open(patient(t), kafka.Config{Brokers: []string{c.broker}, TLS: c.tls, SASL: c.sasl, Wait: true, Logger: log.logger()})
		wantText(t, err, c.broker, c.want)
		if said := fmt.Sprint(err, log); strings.Contains(said, kafkatest.Password) {
			t.Errorf("the password is in %q", said)
		}
	}
}

func testPermissions(t *testing.T, b *kafkatest.Broker) {
	config, log, admin := asUser(b, "PLAIN"), &recordedLog{}, b.Admin()
	names := stream.NamesFor("locked.")
	topics := append(names.Topics(2, 1<<20), names.RetriesTopic(2, 1<<20))
	start := func() error { return open(t, config).Ensure(t.Context(), topics...) }
	wantText(t, start(), "locked.events: this user lacks the Describe permission")

	// Do as the message says, and no more.
	b.Allow("locked.", kadm.OpRead, kadm.OpWrite)
	err := start()
	wantText(t, err, "locked.retries does not exist, and this user may not create it")
	for line := range strings.Lines(err.Error()) {
		var (
			partitions int32
			replicas   int16
		)
		parts := strings.Split(strings.TrimSpace(line), " --config ")
		_, counts, _ := strings.Cut(parts[0], "create it with ")
		_, err := fmt.Sscanf(counts, "--partitions %d --replication-factor %d", &partitions, &replicas)
		must(t, err)
		settings := map[string]*string{}
		for _, setting := range parts[1:] {
			name, value, _ := strings.Cut(setting, "=")
			settings[name] = &value
		}
		_, err = admin.CreateTopic(t.Context(), partitions, replicas, settings, strings.Fields(line)[1])
		must(t, err)
	}
	s := open(t, config)
	eventually(t, "the broker knows the topics", func() bool { _, err := s.Ends(t.Context(), names.Retries); return err == nil })
	wantText(t, start(), "locked.config: this user lacks the DescribeConfigs permission")

	b.Allow("locked.", kadm.OpDescribeConfigs)
	config.Logger = log.logger()
	must(t, start())
	if log.String() != "" {
		t.Errorf("topics made as told earned warnings: %s", log)
	}
	_, err = join(t, s, stream.Group{Name: "not-ours", Topics: []string{names.Events}}).Poll(patient(t))
	wantText(t, err, "refused the group", "GROUP_AUTHORIZATION_FAILED")
}

// testCompaction resumes inside a stretch that the cleaner has removed.
func testCompaction(t *testing.T, b *kafkatest.Broker) {
	set := metrics.NewSet()
	s, admin := open(t, kafka.Config{Brokers: []string{b.Plain}, Metrics: set}), b.Admin()
	for _, topic := range []stream.Topic{
		stream.NamesFor("cleaned.").RetriesTopic(1, 1000), {Name: "cleaned.config", Partitions: 1, Compact: true},
	} {
		must(t, s.Ensure(t.Context(), topic))
		altered, err := admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{
			{Name: "segment.ms", Value: new("50")}, {Name: "min.compaction.lag.ms", Value: new("0")},
		}, topic.Name)
		must(t, err)
		must(t, altered[0].Err)
		eventually(t, "the first records are cleaned away", func() bool {
			must(t, s.Produce(t.Context(), streamtest.Numbered(topic.Name, 0, 5)))
			return streamtest.Read(t, s, topic.Name, 1)[0].Offset > 10
		})

		r, err := s.ResumeAt(t.Context(), stream.Offsets{{Topic: topic.Name}: 2}.Positions())
		must(t, err)
		first := streamtest.Poll(t, r, 1)[0].Offset
		starts, err := admin.ListStartOffsets(t.Context(), topic.Name)
		must(t, errors.Join(err, r.Close()))
		// The audit goes by the log's start.
		if skipped, rewinds := alarms(set); first <= 10 || skipped+rewinds > 0 || starts[topic.Name][0].Offset != 0 {
			t.Errorf("%s starts at %v, resumed at %d, and counted %d skipped and %d rewinds", topic.Name, starts, first, skipped, rewinds)
		}
	}
}
