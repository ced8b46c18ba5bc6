package history

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hooklane/controlplane/internal/clickhouse"
	"hooklane/internal/certs"
	"hooklane/internal/model"
	"hooklane/internal/testutil/chtest"
)

// clickHouseOf returns a new database, and the settings for it.
func clickHouseOf(t *testing.T) (chtest.Database, Config) {
	t.Parallel()
	cfg := configOf(t, "clickhouse")
	u, err := url.Parse(cfg.URL)
	must(t, err)
	return chtest.Database{URL: u}, cfg
}

func run(t *testing.T, db chtest.Database, statement string) string {
	t.Helper()
	result, err := db.Run(t.Context(), strings.ReplaceAll(statement, "DB", db.Name()))
	must(t, err)
	return result
}

// frontOf returns a proxy for the server that has yet to start. change, if set, sees each request first.
func frontOf(t *testing.T, db chtest.Database, change func(*http.Request)) *httptest.Server {
	proxy := httputil.NewSingleHostReverseProxy(db.HTTP())
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if change != nil {
			change(r)
		}
		proxy.ServeHTTP(w, r)
	}))
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(front.Close)
	return front
}

func through(db chtest.Database, hosts, options string) string {
	return fmt.Sprintf("clickhouse://%s@%s/%s?%s", db.User, hosts, db.Name(), options)
}

func firstError(t *testing.T, cfg Config) error {
	h, err := Open(cfg)
	must(t, err)
	defer h.Close()
	return h.prepare(t.Context())
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v; want %q", err, words)
	}
}

func TestClickHouseURL(t *testing.T) {
	u, err := clickhouse.ParseURL(" ClickHouse://ops:p%40ss@a.example, b.example:18443,[::1]/Hooks-1/?Secure=true&cluster=main\n")
	must(t, err)
	same(t, "the parts", append(u.Hosts, u.Database, u.Cluster), "a.example:8443", "b.example:18443", "[::1]:8443", "Hooks-1", "main")
	for url, words := range map[string]string{
		"clickhouse://ops:hunter2@": "HOST", "clickhouse://ops:hunter2/x@a": "%2F", "clickhouse://a/b`hunter2": "database",
		"clickhouse://a?password=hunter2": "option", "clickhouse://a:9000": "8123", "clickhouse://a:8443": "tls=true",
		"clickhouse://ops:hunter2": "port", "clickhouse://a?cluster=`hunter2": "cluster",
	} {
		wantError(t, CheckURL(url), words)
	}
}

func TestClickHouseTakesTLSAndCredentials(t *testing.T) {
	db, cfg := clickHouseOf(t)
	authority, err := certs.NewAuthority()
	must(t, err)
	server, err := authority.Issue("ch.example")
	must(t, err)
	client, err := authority.IssueClient("hooklane")
	must(t, err)
	chain, key, err := certs.EncodePEM(client)
	must(t, err)
	front := frontOf(t, db, nil)
	front.TLS = &tls.Config{Certificates: []tls.Certificate{server}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: authority.Pool()}
	front.StartTLS()
	host, ca := front.Listener.Addr().String(), "ca="+pemFile(t, authority.PEM())
	mutual := ca + "&server_name=ch.example&cert=" + pemFile(t, chain) + "&key=" + pemFile(t, key)

	for options, words := range map[string]string{"": "HTTPS", "tls=true": "certificate", ca: "IP SANs"} {
		cfg.URL = through(db, host, options)
		wantError(t, firstError(t, cfg), words)
	}
	cfg.URL = fmt.Sprintf("clickhouse://%s:hunter2@%s/%s?%s", db.User.Username(), host, db.Name(), mutual)
	wantError(t, firstError(t, cfg), "Authentication failed")
	cfg.URL = through(db, host, mutual)
	testAttemptFields(t, newFixture(t, open(t, cfg)))
}

func TestClickHouseGoesOnWithTheNextReplica(t *testing.T) {
	db, cfg := clickHouseOf(t)
	first, second := frontOf(t, db, nil), frontOf(t, db, nil)
	first.Start()
	second.Start()
	cfg.URL = through(db, first.Listener.Addr().String()+","+second.Listener.Addr().String(), "")
	f := newFixture(t, open(t, cfg))
	first.Close()
	testAttemptFields(t, f)
	second.Close()
	if _, err := f.Delivery(t.Context(), "dlv_1"); !errors.Is(err, ErrUnavailable) {
		t.Errorf("with no replica: %v", err)
	}
}

func TestClickHouseLeavesAReplicaThatIsBroken(t *testing.T) {
	db, cfg := clickHouseOf(t)
	healthy := frontOf(t, db, nil)
	healthy.Start()
	for name, answer := range map[string]http.HandlerFunc{
		"full": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-ClickHouse-Exception-Code", "243")
			w.WriteHeader(http.StatusInternalServerError)
		},
		"hanging": func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		},
	} {
		broken := httptest.NewServer(answer)
		defer broken.Close()
		cfg.URL = through(db, broken.Listener.Addr().String()+","+healthy.Listener.Addr().String(), "")
		client, err := clickhouse.Open(cfg.URL)
		must(t, err)
		brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		_ = client.Exec(brief, "SELECT 1")
		cancel()
		ample, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		if err := client.Exec(ample, "SELECT 1"); err != nil {
			t.Errorf("beside a replica that is %s: %v", name, err)
		}
		cancel()
	}
}

func TestTheFeedWaitsForWhatItsReplicaLacks(t *testing.T) {
	db, cfg := clickHouseOf(t)
	f := newFixture(t, open(t, cfg))
	batchOf := func(id string) func() {
		f.publish(id, f.now)
		b := f.writer.Cut()
		return sync.OnceFunc(func() { must(t, f.writer.Store(t.Context(), b)) })
	}
	fetch := []func(){batchOf("a"), batchOf("b"), batchOf("c"), batchOf("d")}
	fetch[1]()
	front := frontOf(t, db, func(r *http.Request) {
		statement, _ := io.ReadAll(r.Body)
		if bytes.HasPrefix(statement, []byte("SYSTEM SYNC REPLICA")) {
			fetch[0]()
			fetch[3]() // written meanwhile, and fetched before the batch ahead of it
			statement = []byte("SELECT 1")
		}
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(statement)), int64(len(statement))
	})
	front.Start()
	cfg.URL = through(db, front.Listener.Addr().String(), "")
	lagging := open(t, cfg)
	lagging.store.(*clickHouseStore).replicated = true
	tenant, err := lagging.Tenant(t.Context(), f.keys, f.tenant)
	must(t, err)
	events, _, err := tenant.Feed(t.Context(), EventFilter{}, model.Everything(10), FeedPosition{})
	must(t, err)
	var ids []string
	for _, e := range events {
		ids = append(ids, e.ID)
	}
	same(t, "the feed", ids, "a", "b")
}

func TestTooManyPartsOnlyDelayABatch(t *testing.T) {
	db, cfg := clickHouseOf(t)
	f := newFixture(t, open(t, cfg))
	run(t, db, "SYSTEM STOP MERGES DB.pointers")
	run(t, db, "ALTER TABLE DB.pointers MODIFY SETTING parts_to_delay_insert = 2, parts_to_throw_insert = 2")
	for n := range 3 {
		f.publish(fmt.Sprint("e", n), f.now)
		f.report(f.attempt("e", n+1, 200, f.now))
		if n < 2 {
			f.flush()
		}
	}
	for range 2 {
		if err := f.writer.Flush(t.Context()); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "TOO_MANY_PARTS") {
			t.Fatal(err)
		}
	}
	run(t, db, "SYSTEM START MERGES DB.pointers")
	run(t, db, "OPTIMIZE TABLE DB.pointers FINAL")
	f.flush()
	same(t, "events", f.eventIDs(EventFilter{}), "e2", "e1", "e0")
	same(t, "attempts", f.attemptIDs("", model.Everything(1), nil), "att_e_3", "att_e_2", "att_e_1")
	_, counts, err := f.Stats(t.Context(), f.endpoint, f.now, day, 1)
	must(t, err)
	same(t, "counted", []int64{counts.Total}, 3)
	if f.body("e2") == nil {
		t.Error("the repeated batch has no payload")
	}
}

func TestExpiryDropsClickHousePartitions(t *testing.T) {
	db, cfg := clickHouseOf(t)
	checkExpiryFreesSpace(t, cfg, func(*History) (size int64) {
		_, err := fmt.Sscan(run(t, db, "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = 'DB'"), &size)
		must(t, err)
		return size
	})
	f := newFixture(t, open(t, cfg))
	f.fillDays(6)
	cfg.KeepAttempts = day
	must(t, open(t, cfg).Expire(t.Context()))
	left := run(t, db, "SELECT DISTINCT table FROM system.parts WHERE active AND database = 'DB' AND toInt32(partition_id) BETWEEN 1 AND toInt32(today()) - 2")
	same(t, "tables with old days", slices.Sorted(strings.FieldsSeq(left)), "payloads", "usage")
}

func TestClickHouseTablesOfOthersAreLeftAlone(t *testing.T) {
	db, cfg := clickHouseOf(t)
	open(t, cfg)
	run(t, db, "ALTER TABLE DB.events MODIFY COMMENT 'hooklane-2'")
	wantError(t, firstError(t, cfg), "newer version")
	run(t, db, "ALTER TABLE DB.events MODIFY COMMENT ''")
	wantError(t, firstError(t, cfg), "the table events is not Hooklane's")
	cfg.URL = through(db, db.Host, "cluster=main")
	wantError(t, firstError(t, cfg), "is not replicated")
}

// The engine that the tests usually run on has no clusters, and cannot write to a replicated table. So
// this takes ON CLUSTER out of each statement, and shows only that ClickHouse accepts the tables.
func TestClickHouseTablesAreReplicatedOnACluster(t *testing.T) {
	db, cfg := clickHouseOf(t)
	if _, err := db.Run(t.Context(), "SELECT getMacro('shard'), getMacro('replica')"); err != nil {
		t.Skip("this server is not set up for replication")
	}
	onCluster := make(chan bool, 100)
	front := frontOf(t, db, func(r *http.Request) {
		statement, _ := io.ReadAll(r.Body)
		before, after, found := bytes.Cut(statement, []byte(" ON CLUSTER `main`"))
		if bytes.HasPrefix(statement, []byte("CREATE")) {
			onCluster <- found
		}
		statement = slices.Concat(before, after)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(statement)), int64(len(statement))
	})
	front.Start()
	cfg.URL = through(db, front.Listener.Addr().String(), "cluster=main")
	h := open(t, cfg)
	for range len(onCluster) {
		same(t, "on the cluster", []bool{<-onCluster}, true)
	}
	same(t, "engines", []string{run(t, db, "SELECT DISTINCT engine FROM system.tables WHERE database = 'DB'")}, "ReplicatedReplacingMergeTree")
	same(t, "it waits for a quorum", []bool{h.store.(*clickHouseStore).replicated}, true)
}

func TestAHurriedPayloadKeepsItsBytes(t *testing.T) {
	for _, plain := range []string{"", "(", strings.Repeat("\x28\xb5\x2f\xfd", 10), strings.Repeat("order ", 1e5)} {
		for _, hurry := range []bool{false, true} {
			got, err := decompress(compress(nil, []byte(plain), hurry))
			must(t, err)
			same(t, "the bytes", []string{string(got)}, plain)
		}
	}
}

// These values are stored, so a history would lose its rows if they changed.
func TestClickHouseHashesStayAsTheyAre(t *testing.T) {
	list, position := pointerTo(eventsByID, []any{"m_42", "evt_1"})
	ofSource, _ := pointerTo(eventsByOffset, []any{"m_42", int64(7)})
	same(t, "hashes", []int64{int64(ownerOf("we_1", Failed)), list, position, ofSource}, 123180133, -8059979426524936748, 613866151542, 6407548156850472442)
}
