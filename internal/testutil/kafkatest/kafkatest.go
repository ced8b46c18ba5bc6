// Package kafkatest gives a test an Apache Kafka of its own, which it may stop
// and start. The broker has an authorizer, and a port on loopback for each way
// to connect. It runs from the jars that deploy/dev/services installs.
package kafkatest

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/certs"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/need"
)

// The SASL user, for every mechanism; OAUTHBEARER takes any unsigned token. It may do only what Allow grants.
const (
	User     = "hooklane"
	Password = "correct-horse-battery"
)

// waitTimeout bounds every wait. Only a failing test uses it up.
const waitTimeout = 3 * time.Minute

// Broker is one broker. Only User, by SASL or as a certificate's name, is
// subject to ACLs: the anonymous may do everything.
type Broker struct {
	Plain, TLS, MutualTLS string // host:port
	SASL                  string // over TLS
	BareSASL              string // in plain text, and only SCRAM-SHA-512
	Authority             *certs.Authority

	t         *testing.T
	dir, jars string
	process   *os.Process // the latest, which may have exited
	exited    chan struct{}
}

// New prepares a broker, and does not start it. It skips the test as
// streamtest.Brokers does, and if the jars are missing outside CI.
func New(t *testing.T) *Broker {
	t.Helper()
	streamtest.Brokers(t)
	b := &Broker{t: t, jars: findJars(t), dir: t.TempDir()}
	var err error
	b.Authority, err = certs.NewAuthority()
	b.must(err)
	certificate, err := b.Authority.Issue("127.0.0.1")
	b.must(err)
	b.write("broker.pem", b.PEM(certificate))
	b.write("authority.pem", string(b.Authority.PEM()))

	ports := freePorts(6)
	b.Plain, b.TLS, b.MutualTLS, b.SASL, b.BareSASL = ports[0], ports[1], ports[2], ports[3], ports[4]
	b.write("server.properties", strings.NewReplacer(
		"$PLAIN", b.Plain, "$TLS", b.TLS, "$MUTUAL", b.MutualTLS, "$SASL", b.SASL, "$BARE", b.BareSASL, "$CONTROLLER", ports[5],
		"$DIR", b.dir, "$USER", User, "$PASSWORD", Password,
	).Replace(properties))

	login := fmt.Sprintf("=[name=%s,password=%s]", User, Password)
	format := b.java("kafka.tools.StorageTool", "format", "--config", "server.properties", "--cluster-id", rand.Text()[:21]+"A",
		"--add-scram", "SCRAM-SHA-256"+login, "--add-scram", "SCRAM-SHA-512"+login)
	b.launch(format)
	t.Cleanup(func() { b.end(syscall.SIGKILL) })
	<-b.exited
	if !format.ProcessState.Success() {
		b.fail("could not format its directory")
	}
	return b
}

// Start returns once the broker is ready for clients.
func (b *Broker) Start() {
	b.t.Helper()
	b.launch(b.java("kafka.Kafka", "server.properties"))
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Plain))
	b.must(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(b.t.Context(), waitTimeout)
	defer cancel()
	for client.Ping(ctx) != nil {
		select {
		case <-b.exited:
			b.fail("exited")
		case <-ctx.Done():
			b.fail("did not start")
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// Stop shuts the broker down as a service manager does, and keeps its data.
func (b *Broker) Stop() { b.end(syscall.SIGTERM) }

// Admin returns a client that may do everything.
func (b *Broker) Admin() *kadm.Client {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(b.Plain))
	b.must(err)
	b.t.Cleanup(admin.Close)
	return admin
}

// Allow grants User the operations on the topics that start with prefix, and
// Read on such groups.
func (b *Broker) Allow(prefix string, operations ...kadm.ACLOperation) {
	b.t.Helper()
	admin := b.Admin()
	for _, acl := range []*kadm.ACLBuilder{
		kadm.NewACLs().Topics(prefix).Operations(operations...), kadm.NewACLs().Groups(prefix).Operations(kadm.OpRead),
	} {
		acl.Allow("User:" + User).AllowHosts("*").ResourcePatternType(kadm.ACLPatternPrefixed)
		created, err := admin.CreateACLs(b.t.Context(), acl)
		b.must(err)
		// The broker hears of them from the controller, a little later.
		deadline := time.Now().Add(waitTimeout)
		for ; countACLs(b.t.Context(), admin, acl) < len(created); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				b.fail("did not take the ACLs")
			}
		}
	}
}

func countACLs(ctx context.Context, admin *kadm.Client, like *kadm.ACLBuilder) (n int) {
	results, _ := admin.DescribeACLs(ctx, like) // a failure finds none
	for _, result := range results {
		n += len(result.Described)
	}
	return n
}

// PEM returns a certificate and its key as one file's text.
func (b *Broker) PEM(c tls.Certificate) string {
	chain, key, err := certs.EncodePEM(c)
	b.must(err)
	return string(key) + string(chain)
}

// java runs under a shell that ends it if the tests die, and so close its input.
func (b *Broker) java(args ...string) *exec.Cmd {
	return exec.Command("sh", append([]string{
		"-c", `exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@"`, "sh",
		"java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(b.jars, "*"),
	}, args...)...)
}

func (b *Broker) launch(cmd *exec.Cmd) {
	log, err := os.Create(filepath.Join(b.dir, "log"))
	b.must(err)
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.dir, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err = cmd.StdinPipe()
	b.must(err)
	b.must(cmd.Start())
	exited := make(chan struct{})
	b.process, b.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the status is in ProcessState
	}()
}

func (b *Broker) end(signal syscall.Signal) {
	_ = b.process.Signal(signal) // it may have exited
	<-b.exited
}

func (b *Broker) write(name, text string) {
	b.must(os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o600))
}

func (b *Broker) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *Broker) fail(what string) {
	b.t.Helper()
	log, _ := os.ReadFile(filepath.Join(b.dir, "log"))
	b.t.Fatalf("the broker %s:\n%.5000s", what, log)
}

func findJars(t *testing.T) string {
	caches := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	cache := cmp.Or(os.Getenv("HOOKLANE_SERVICES_CACHE"), filepath.Join(caches, "hooklane", "services"))
	if found, _ := filepath.Glob(filepath.Join(cache, "kafka-*", "kafka_*.jar")); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	need.Missing(t, "Kafka is not installed; run: deploy/dev/services start kafka")
	return ""
}

// freePorts keeps below the ports of outgoing connections, which could take one
// while the broker is stopped.
func freePorts(n int) (addresses []string) {
	for len(addresses) < n {
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 10000+mathrand.IntN(5000))); err == nil {
			defer l.Close()
			addresses = append(addresses, l.Addr().String())
		}
	}
	return addresses
}
