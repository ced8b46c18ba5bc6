package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/certs"
	"hooklane/internal/testutil/kafkatest"
)

func TestSecuredBrokers(t *testing.T) {
	s := briskSite(t, "--log-level", "debug")
	b := kafkatest.New(t)
	// As an editor on Windows saves it.
	authority := tempFile(t, "\ufeff"+strings.ReplaceAll(string(b.Authority.PEM()), "\n", "\r\n"))
	s.flags = append(s.flags, "--broker-ca-file", authority)
	login := func(password string) []string {
		return []string{"--brokers", b.SASL, "--broker-sasl", "SCRAM-SHA-512", "--broker-user", kafkatest.User, "--broker-password", password}
	}

	// It waits for a broker that is down, but not for one that refuses it.
	waiting := spawn(t, s.command(login(kafkatest.Password+"-typo")...))
	waiting.await(`waiting for a broker to answer.*connection refused`)
	s.expect(http.StatusServiceUnavailable, http.MethodGet, "http://"+waiting.await(`msg=starting .* ops=(\S+)`)[0]+"/ready", "")
	b.Start()
	waiting.fail("password is wrong")

	// The permissions of docs/operations/brokers.md are enough.
	b.Allow("hooklane.", kadm.OpRead, kadm.OpWrite, kadm.OpDescribeConfigs, kadm.OpCreate)
	s.start(login(kafkatest.Password)...)
	r := s.newReceiver()
	s.register(r)
	s.publish("sasl")
	r.awaitDelivered("sasl")
	s.stop()
	if strings.Contains(waiting.output()+s.output(), kafkatest.Password) {
		t.Error("the password was logged")
	}

	spawn(t, s.command("--brokers", b.MutualTLS)).fail("requires a client certificate")
	certificate, err := b.Authority.IssueClient(kafkatest.User)
	must(t, err)
	s.start("--brokers", b.MutualTLS, "--broker-cert-file", tempFile(t, b.PEM(certificate)))
	s.publish("mutual")
	r.awaitDelivered("mutual")
	s.stop()

	checkOAuthLogins(s, b, r)
}

func TestBadBrokerFlagsStopTheStart(t *testing.T) {
	s := newSite(t)
	chain, key := clientFiles(t, "one")
	_, otherKey := clientFiles(t, "other")
	encrypted := tempFile(t, strings.ReplaceAll(readText(t, key), "PRIVATE", "ENCRYPTED PRIVATE"))
	spawn(t, s.command("--broker-tls")).fail("--brokers is not set")
	for flags, want := range map[string]string{
		"--broker-user u --broker-password p":                             "need --broker-sasl",
		"--broker-sasl plain --broker-user u":                             "needs --broker-user and --broker-password",
		"--broker-sasl gssapi":                                            `"gssapi" is not one of`,
		"--replication-factor 10":                                         "--replication-factor must be",
		"--broker-ca-file " + tempFile(t, "\xfe\xed\xfe\xed"):             "not in PEM form",
		"--broker-ca-file " + key:                                         "holds no certificate",
		"--broker-key-file " + key:                                        "needs --broker-cert-file",
		"--broker-cert-file " + chain + " --broker-key-file " + otherKey:  "does not match",
		"--broker-cert-file " + chain + " --broker-key-file " + encrypted: "the key is encrypted",
	} {
		spawn(t, s.command(strings.Fields(flags+" --brokers "+silentBroker(t))...)).fail(want)
	}
}

func clientFiles(t *testing.T, name string) (chainFile, keyFile string) {
	authority, err := certs.NewAuthority()
	must(t, err)
	certificate, err := authority.IssueClient(name)
	must(t, err)
	chain, key, err := certs.EncodePEM(certificate)
	must(t, err)
	return tempFile(t, string(chain)), tempFile(t, string(key))
}

func TestAClientCertificateIsRenewedInPlace(t *testing.T) {
	var f brokerFlags
	f.BrokerCertFile, f.BrokerKeyFile = clientFiles(t, "old")
	config, err := tlsFiles{"--broker", f.BrokerCAFile, f.BrokerCertFile, f.BrokerKeyFile}.config()
	must(t, err)
	chain, key := clientFiles(t, "new")
	for _, step := range []struct{ from, to, want string }{{chain, f.BrokerCertFile, "old"}, {key, f.BrokerKeyFile, "new"}} {
		must(t, os.Rename(step.from, step.to))
		certificate, err := config.GetClientCertificate(nil)
		must(t, err)
		if got := certificate.Leaf.Subject.CommonName; got != step.want {
			t.Errorf("the %s certificate is presented, not the %s", got, step.want)
		}
	}
}

func (c cluster) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(c.brokers, ",")...))...)
	must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

func TestEventsInEveryCodec(t *testing.T) {
	c := newCluster(t)
	c.start()
	r := c.newReceiver()
	c.register(r)
	stored := c.client(kgo.ConsumeTopics(c.prefix + "events"))
	for i, codec := range []string{"gzip", "snappy", "lz4", "zstd"} { // in the order of their numbers
		event := envelope(codec, "order.paid", fmt.Sprintf("%q", strings.Repeat("shrinks a lot ", 2000)))
		c.kcat(event+"\n", "events", "-P", "-k", testTenant, "-X", "compression.codec="+codec)
		if got := r.await(codec, http.StatusOK).body; got != event {
			t.Errorf("%s: the event came back changed", codec)
		}
		// kcat falls back to no compression without a word.
		var fetches kgo.Fetches
		for fetches.NumRecords() == 0 {
			fetches = stored.PollRecords(t.Context(), 1)
			must(t, fetches.Err())
		}
		if got := fetches.Records()[0].Attrs.CompressionType(); int(got) != i+1 {
			t.Errorf("kcat wrote codec %d for %s", got, codec)
		}
	}
	c.stop()
}

func TestTopicsThatCannotDoTheirJobStopTheStart(t *testing.T) {
	c := newCluster(t)
	_, err := kadm.NewClient(c.client()).CreateTopic(t.Context(), 4, -1,
		map[string]*string{"retention.ms": new("172800000"), "max.message.bytes": new("2000000")}, c.prefix+"deliveries")
	must(t, err)
	spawn(t, c.command()).fail("deliveries: retention.ms is 172800000, but must be more than the retry window")
	c.start("--retry-window", "1d").stop()
	spawn(t, c.command("--retry-window", "1d", "--partitions", "8")).fail("deliveries: has 4 partitions, but must have 8")
}

// TestMovingToANewPartitionCount follows docs/operations/brokers.md.
func TestMovingToANewPartitionCount(t *testing.T) {
	c := newCluster(t)
	c.start()
	r := c.newReceiver()
	c.register(r)
	c.publish("before")
	r.awaitDelivered("before")
	c.stop()

	must(t, os.Remove(filepath.Join(c.dataDir, topicsFile)))
	c.start("--topic-prefix", c.prefix+"new.", "--partitions", "6")
	c.publish("after")
	r.awaitDelivered("after")
	c.stop()
}
