package registry

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
)

// patterns returns event types that take about so many bytes in a record.
func patterns(recordBytes int) []string {
	return slices.Repeat([]string{strings.Repeat("a", 97)}, recordBytes/100)
}

const overTheLimit = 300 << 10

// saveUnchecked changes an endpoint as a release that checked no size did. The registry must be stopped.
func saveUnchecked(t *testing.T, cfg Config, id string, edit func(*Endpoint)) {
	t.Helper()
	r, err := connect(cfg)
	must(t, err)
	defer r.Close()
	_, err = r.db.write(t.Context(), func(ctx context.Context, tx *transaction) error {
		found, err := endpointRows.Select(ctx, tx, `WHERE id = $1`, id)
		must(t, err)
		e := found[0]
		edit(&e)
		e.Revision = tx.nextRevision()
		record, err := e.config().Encode()
		must(t, err)
		endpointRows.Save(ctx, tx, &e)
		tx.Exec(ctx, `INSERT INTO outbox (revision, kind, object_id, record, supersedes) VALUES ($1, $2, $3, $4, $5)`,
			e.Revision, model.ConfigEndpoint, id, record, found[0].Revision)
		return nil
	})
	must(t, err)
}

func inflate(e *Endpoint) { e.Events = patterns(overTheLimit) }

// createAndStop leaves endpoints in the database and on the topic.
func createAndStop(t *testing.T, cfg Config, ids ...string) {
	r, stop := start(t, cfg)
	for _, id := range ids {
		must(t, r.CreateEndpoint(t.Context(), draft(id)))
	}
	awaitDrained(t, r)
	stop()
}

// expectStatus checks that the database and the topic agree on an endpoint.
func expectStatus(t *testing.T, r *Registry, id string, status model.Status, reason model.Reason) {
	t.Helper()
	found, err := endpointRows.Select(t.Context(), r.db, `WHERE id = $1`, id)
	must(t, err)
	stored, published := found[0], newest(t, r.cfg, id)
	if stored.Status != status || stored.DisabledReason != reason {
		t.Errorf("%s is stored as %s (%s), want %s (%s)", id, stored.Status, stored.DisabledReason, status, reason)
	}
	if published.Revision != stored.Revision || published.Endpoint.Status != status {
		t.Errorf("%s is %s at revision %d, but nodes have %+v", id, status, stored.Revision, published)
	}
}

func TestAnOversizedRowInTheOutboxBlocksNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		ids := []string{"large", "deleted", "disabled", "mended", "bystander"}
		createAndStop(t, cfg, ids...)
		for _, id := range ids[:4] {
			saveUnchecked(t, cfg, id, inflate)
		}
		saveUnchecked(t, cfg, "deleted", func(e *Endpoint) { e.Status = model.StatusDeleted })
		saveUnchecked(t, cfg, "disabled", func(e *Endpoint) { e.Status, e.DisabledReason = model.StatusDisabled, model.ReasonAdmin })
		saveUnchecked(t, cfg, "mended", func(e *Endpoint) { e.Events = []string{"order.*"} })
		saveUnchecked(t, cfg, "bystander", func(e *Endpoint) { e.Status = model.StatusPaused })

		r, _ := start(t, cfg)
		eventually(t, "a change to be confirmed", func() bool { return r.PauseSending(t.Context(), true) == nil })
		awaitDrained(t, r)
		expectStatus(t, r, "large", model.StatusDisabled, "settings_too_large")
		expectStatus(t, r, "deleted", model.StatusDeleted, "")
		expectStatus(t, r, "disabled", model.StatusDisabled, model.ReasonAdmin)
		expectStatus(t, r, "mended", model.StatusEnabled, "")
		expectStatus(t, r, "bystander", model.StatusPaused, "")
		if live := onTopic(t, cfg); len(live) != len(ids)+2 { // the marker and the pause
			t.Errorf("superseded revisions are left: %+v", live)
		}
		must(t, stream.ReadToEnd(t.Context(), cfg.Stream, cfg.Names.Config, func(record *stream.Record) error {
			if c, _ := model.DecodeConfig(record.Value); c.ID == "mended" && c.Endpoint.Status != model.StatusEnabled {
				t.Errorf("nodes saw the mended endpoint as %s, and so failed what waited for it", c.Endpoint.Status)
			}
			return nil
		}))
		told, err := database.Column[string](t.Context(), r.ready, `SELECT DISTINCT endpoint || ' ' || detail FROM notices`)
		if err != nil || !slices.Equal(told, []string{"large settings_too_large"}) {
			t.Errorf("the notices are %q, %v", told, err)
		}

		enable := func(e *Endpoint) error { e.Status = model.StatusEnabled; return nil }
		if _, err := r.UpdateEndpoint(t.Context(), tenancy.All(), "large", enable); !errors.Is(err, ErrSettingsTooLarge) {
			t.Errorf("enabling it as it is gave %v", err)
		}
		update(t, r, "large", func(e *Endpoint) { e.Events, e.Status = []string{"*"}, model.StatusEnabled })
		expectStatus(t, r, "large", model.StatusEnabled, "")
	})
}

func TestAnOversizedEndpointDoesNotStopARebuild(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"command", "start"} {
		t.Run(how, func(t *testing.T) {
			cfg := sqliteConfig(t)
			createAndStop(t, cfg, "large", "bystander")
			saveUnchecked(t, cfg, "large", inflate)
			cfg.Stream = sqliteConfig(t).Stream // an empty topic
			if how == "command" {
				_, err := Rebuild(t.Context(), cfg)
				must(t, err)
			}
			r, err := Open(t.Context(), cfg) // and not run, so the topic has only what filled it
			must(t, err)
			defer r.Close()
			expectStatus(t, r, "large", model.StatusDisabled, "settings_too_large")
			expectStatus(t, r, "bystander", model.StatusEnabled, "")
			if newest(t, cfg, markerID).Marker == nil {
				t.Error("the topic has no marker")
			}
		})
	}
}

func TestAnEndpointAtTheLimitCanStillChangeItsStatus(t *testing.T) {
	t.Parallel()
	r, _ := start(t, sqliteConfig(t))
	e := draft("full")
	for size := 256 << 10; ; size -= 7 {
		e.Events = []string{strings.Repeat("a", size)}
		err := r.CreateEndpoint(t.Context(), e)
		if !errors.Is(err, ErrSettingsTooLarge) {
			must(t, err)
			break
		}
	}
	for range 5 { // the revisions gain a digit
		for _, status := range []model.Status{model.StatusDisabled, model.StatusPaused, model.StatusEnabled} {
			update(t, r, "full", func(e *Endpoint) { e.Status = status })
		}
	}
	expectStatus(t, r, "full", model.StatusEnabled, "")
}

func TestALimitThatIsLoweredOnTheBrokerRefusesChanges(t *testing.T) {
	t.Parallel()
	// The broker's limit applies after compression, and this test's records would shrink to nearly nothing.
	s, err := kafka.Open(t.Context(), kafka.Config{Brokers: streamtest.Brokers(t), MaxRecordBytes: 2 << 20, Compression: "none"})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	cfg := sqliteConfig(t)
	cfg.Stream, cfg.Names = s, stream.NamesFor(streamtest.Prefix(t))
	must(t, s.Ensure(t.Context(), cfg.Names.Topics(cfg.Partitions, 1<<20)...))
	createAndStop(t, cfg, "left", "wide", "narrow")
	widen := func(e *Endpoint) { e.Events = patterns(20_000) }
	saveUnchecked(t, cfg, "wide", widen)
	r, stop := start(t, cfg)
	awaitDrained(t, r)
	stop()

	client, err := kgo.NewClient(kgo.SeedBrokers(streamtest.Brokers(t)...))
	must(t, err)
	defer client.Close()
	lower := []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("10000")}}
	_, err = kadm.NewClient(client).AlterTopicConfigs(t.Context(), lower, cfg.Names.Config)
	must(t, err)
	eventually(t, "the broker to apply the limit", func() bool {
		padding := model.Config{Kind: model.ConfigPadding, ID: strings.Repeat("a", 20_000)}
		return errors.Is(produce(t.Context(), s, cfg.Names.Config, padding), stream.ErrTooLarge)
	})

	saveUnchecked(t, cfg, "left", widen)
	r, _ = start(t, cfg)
	awaitDrained(t, r)
	expectStatus(t, r, "left", model.StatusDisabled, "settings_too_large")

	_, endpointErr := r.UpdateEndpoint(t.Context(), tenancy.All(), "narrow", func(e *Endpoint) error { widen(e); return nil })
	typeErr := r.UpdateEventType(t.Context(), "order.paid", func(*model.EventType) (*model.EventType, error) {
		return &model.EventType{Name: "order.paid", Description: strings.Repeat("a", 20_000)}, nil
	})
	egressErr := r.SetEgressIPs(t.Context(), manyAddresses())
	for what, err := range map[string]error{"an endpoint": endpointErr, "an event type": typeErr, "the egress list": egressErr} {
		if !errors.Is(err, ErrSettingsTooLarge) {
			t.Errorf("%s gave %v", what, err)
		}
	}
	expectStatus(t, r, "narrow", model.StatusEnabled, "")
	update(t, r, "wide", func(e *Endpoint) { e.Status, e.DisabledReason = model.StatusDisabled, model.ReasonOwner })
	expectStatus(t, r, "wide", model.StatusDisabled, model.ReasonOwner)
}

// manyAddresses takes about 12,000 bytes in a record.
func manyAddresses() (list model.EgressIPs) {
	for i := range 200 {
		list = append(list, model.EgressIP{IP: netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), Region: "eu-west-1", Status: model.EgressActive})
	}
	return list
}

// withBatchLimit gives the config topic a limit that can change, and that the stream does not tell of.
func withBatchLimit(cfg Config, limit *atomic.Int64) Config {
	return withFault(cfg, func(_ context.Context, records []stream.Record) error {
		size := 0
		for _, record := range records {
			size += record.Bytes()
		}
		if int64(size) > limit.Load() {
			return stream.ErrTooLarge
		}
		return nil
	})
}

func TestABrokerThatRefusesARecordBlocksNoOther(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		var limit atomic.Int64
		limit.Store(2000)
		r, _ := start(t, withBatchLimit(cfg, &limit))

		var rows []*ImportRow // each fits, but not all in one batch
		for i := range 20 {
			rows = append(rows, &ImportRow{Tenant: "acme", ID: fmt.Sprint("small", i), Edit: func(*Endpoint) error { return nil }})
		}
		must(t, r.Import(t.Context(), rows, false))
		expectStatus(t, r, "small19", model.StatusEnabled, "")

		grow := func(e *Endpoint) error { e.Events = patterns(3000); return nil }
		if _, err := r.UpdateEndpoint(t.Context(), tenancy.All(), "small0", grow); !errors.Is(err, ErrDisabledForSize) {
			t.Errorf("a change that the broker refused gave %v", err)
		}
		created := draft("created")
		created.Tenant, created.Events = "other", patterns(3000)
		if err := r.CreateEndpoint(t.Context(), created); err != nil || created.Status != model.StatusDisabled {
			t.Errorf("an endpoint that the broker refused is reported as %s, %v", created.Status, err)
		}
		awaitDrained(t, r)
		expectStatus(t, r, "small0", model.StatusDisabled, "settings_too_large")
		expectStatus(t, r, "created", model.StatusDisabled, "settings_too_large")

		addresses := manyAddresses()
		for range 2 { // a repeat changes nothing, but must not claim that nodes have the list
			if err := r.SetEgressIPs(t.Context(), addresses); !errors.Is(err, ErrUnpublished) {
				t.Errorf("a list that the broker refused gave %v", err)
			}
		}
		update(t, r, "small1", func(e *Endpoint) { e.Status = model.StatusDeleted })
		expectStatus(t, r, "small1", model.StatusDeleted, "")

		limit.Store(1 << 20)
		awaitDrained(t, r)
		if got := newest(t, cfg, "").Egress; !slices.Equal(got, addresses) {
			t.Errorf("with the limit raised, nodes have %d addresses", len(got))
		}
		must(t, r.SetEgressIPs(t.Context(), addresses))
	})
}

func TestARotationNamesTheEndpointThatNoLongerFits(t *testing.T) {
	t.Parallel()
	cfg := sqliteConfig(t)
	oldKey := seal.NewMasterKey()
	var err error
	cfg.Sealer, err = seal.New(oldKey)
	must(t, err)
	createAndStop(t, cfg, "bystander", "we_wide")
	cfg.Sealer, err = seal.New(seal.NewMasterKey() + "," + oldKey)
	must(t, err)
	r, _ := start(t, cfg)
	update(t, r, "we_wide", func(e *Endpoint) { e.Events = patterns(20_000) })
	r.db.recordLimit.Store(10_000)

	if _, err := r.RotateMasterKey(t.Context()); !errors.Is(err, ErrSettingsTooLarge) || !strings.Contains(err.Error(), "we_wide") {
		t.Errorf("got %v", err)
	}
	update(t, r, "we_wide", func(e *Endpoint) { e.Status = model.StatusDisabled }) // as the error advises
	_, err = r.RotateMasterKey(t.Context())
	must(t, err)
}
