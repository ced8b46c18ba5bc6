package history

import (
	"strings"
	"testing"
)

func TestCassandraURL(t *testing.T) {
	c, err := parseCassandraURL(" Cassandra://ops:p%40ss@a.example:9042, b.example,[::1]:9043/Hooks/?DC=eu&tls=true\n")
	must(t, err)
	same(t, "hosts", c.cluster.Hosts, "a.example:9042", "b.example", "[::1]:9043")
	if c.keyspace != "hooks" || c.localDC != "eu" || !c.tls.On {
		t.Errorf("got %+v", c)
	}
	for url, words := range map[string]string{
		"mysql://ops:hunter2@a": "postgres://, clickhouse:// or cassandra://", "cassandra://ops:hunter2@": "HOST", "cassandra://ops:hunter2/x@a": "%2F",
		"cassandra://ops:hunter2@a/b;drop": "keyspace", "cassandra://a?hunter2=1": "option", "cassandra://a?replicas=0": "from 1",
	} {
		if err := CheckURL(url); err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestThePasswordGoesOnlyToAnAuthenticatorThatExpectsOne(t *testing.T) {
	c, err := parseCassandraURL("cassandra://ops:hunter2@127.0.0.1")
	must(t, err)
	for class, want := range map[string]bool{"org.apache.cassandra.auth.PasswordAuthenticator": true, "com.example.Kerberos": false} {
		answer, _, err := c.cluster.Authenticator.Challenge([]byte(class))
		if strings.Contains(string(answer), "hunter2") != want {
			t.Errorf("%s: got %q, %v", class, answer, err)
		}
	}
}
