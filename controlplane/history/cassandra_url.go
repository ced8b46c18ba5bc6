package history

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

const cassandraTimeout = 5 * time.Second

var keyspaceForm = regexp.MustCompile(`^[a-z][a-z0-9_]{0,47}$`)

// cassandraURL is cassandra://[USER:PASSWORD@]HOST[:PORT],…[/KEYSPACE][?OPTIONS].
type cassandraURL struct {
	cluster  *gocql.ClusterConfig
	keyspace string
	localDC  string
	replicas int           // of a keyspace that has to be made; zero for one on each node, up to 3
	tls      *cassandraTLS // nil for plain text
}

func parseCassandraURL(text string) (c cassandraURL, err error) {
	_, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	at := strings.LastIndex(rest, "@") + 1
	end := at + strings.IndexAny(rest[at:]+"/", "/?")
	hosts := strings.FieldsFunc(rest[at:end], func(r rune) bool { return r == ',' || r == ' ' })
	u, err := url.Parse("cassandra://" + rest[:at] + "hosts" + rest[end:]) // it takes only one
	if err != nil || u.Host != "hosts" || len(hosts) == 0 {
		return c, errors.New("must be a URL such as cassandra://USER:PASSWORD@HOST:9042,HOST:9042/KEYSPACE; " +
			"in the password, write / as %2F, ? as %3F, # as %23 and % as %25")
	}
	if c.keyspace = cmp.Or(strings.ToLower(strings.Trim(u.Path, "/")), "hooklane"); !keyspaceForm.MatchString(c.keyspace) {
		return c, errors.New("must name a keyspace of up to 48 letters, digits and underscores")
	}
	c.cluster = gocql.NewCluster(hosts...)
	c.cluster.Consistency, c.cluster.ProtoVersion = gocql.LocalQuorum, 4
	c.cluster.Timeout, c.cluster.ConnectTimeout, c.cluster.ReconnectInterval = cassandraTimeout, cassandraTimeout, 2*time.Second
	// Routing by token needs only the keyspaces. By default the driver would load every table in the cluster.
	c.cluster.Metadata.CacheMode = gocql.KeyspaceOnly
	if password, _ := u.User.Password(); u.User != nil {
		c.cluster.Authenticator = gocql.PasswordAuthenticator{Username: u.User.Username(), Password: password}
	}
	return c, c.readOptions(u.Query())
}

func (c *cassandraURL) readOptions(options url.Values) (err error) {
	for name := range options {
		var secure bool
		switch value := strings.TrimSpace(options.Get(name)); strings.ToLower(name) {
		case "dc":
			c.localDC = value
		case "replicas":
			if c.replicas, err = strconv.Atoi(value); err != nil || c.replicas < 1 {
				return errors.New("must have a number from 1 for replicas")
			}
		case "tls":
			if secure, err = strconv.ParseBool(value); err != nil {
				return errors.New("must have true or false for tls")
			} else if secure {
				c.secure()
			}
		case "ca":
			c.secure().caFile = value
		case "cert":
			c.secure().certFile = value
		case "key":
			c.secure().keyFile = value
		case "server_name":
			c.secure().serverName = value
		default:
			return errors.New("has an option other than dc, replicas, tls, ca, cert, key and server_name")
		}
	}
	return nil
}

func (c *cassandraURL) secure() *cassandraTLS {
	if c.tls == nil {
		c.tls = new(cassandraTLS)
	}
	return c.tls
}

// connect makes its policy anew, since one serves only one session.
func (c *cassandraURL) connect(keyspace string) (*gocql.Session, error) {
	cluster, hosts := *c.cluster, gocql.RoundRobinHostPolicy()
	if c.localDC != "" {
		hosts = gocql.DCAwareRoundRobinPolicy(c.localDC)
	}
	cluster.Keyspace, cluster.PoolConfig.HostSelectionPolicy = keyspace, gocql.TokenAwareHostPolicy(hosts)
	if c.tls != nil {
		dialer, err := c.tls.dialer(cluster.Hosts)
		if err != nil {
			return nil, err
		}
		cluster.HostDialer = dialer
	}
	return cluster.CreateSession()
}
