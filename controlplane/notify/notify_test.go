package notify

import (
	"cmp"
	"context"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/mailtest"
	"hooklane/internal/testutil/pgtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type fixture struct {
	notifier
	t     *testing.T
	inbox *mailtest.Inbox
	rules store.NoticeRules
}

func onBoth(t *testing.T, test func(*testing.T, *fixture)) {
	t.Run("sqlite", func(t *testing.T) { test(t, newFixture(t, "")) })
	t.Run("postgres", func(t *testing.T) { test(t, newFixture(t, pgtest.URL(t))) })
}

func newFixture(t *testing.T, database string) *fixture {
	s, names := streamtest.Local(t)
	sealer, err := seal.New(seal.NewMasterKey())
	must(t, err)
	r, err := registry.Open(t.Context(), registry.Config{URL: database, Path: filepath.Join(t.TempDir(), "db"), Stream: s, Names: names, Partitions: 4, Sealer: sealer})
	must(t, err)
	done := make(chan error)
	go func() { done <- r.Run(t.Context()) }()
	t.Cleanup(func() { must(t, cmp.Or(<-done, r.Close())) })
	for id, tenant := range map[string]string{"we_a": "acme", "we_b": "acme", "we_ops": "operator"} {
		must(t, r.CreateEndpoint(t.Context(), &registry.Endpoint{
			ID: id, Tenant: tenant, Status: model.StatusEnabled, ExternalID: id + "\r\nBcc: x", Target: model.Target{URL: "https://shop.example/hunter2"},
		}))
	}
	_, err = r.UpdateTenant(t.Context(), "acme", func(t *registry.Tenant) { t.Emails = []string{mailtest.Unknown, "ops@shop.example"} })
	must(t, err)
	f := &fixture{t: t, inbox: mailtest.Start(t), rules: store.NoticeRules{Channel: store.ChannelMail, Hold: time.Hour}}
	f.Config = Config{Registry: r, Store: r.Store(), Stream: s, Names: names, Operator: "operator", Repeat: time.Hour}
	f.Mailer, err = NewMailer(f.inbox.URL, "hooks@platform.example", "")
	must(t, err)
	return f
}

func (f *fixture) raise(endpoint string, kinds ...store.NoticeKind) {
	for _, kind := range kinds {
		must(f.t, f.Store.Notices.Raise(f.t.Context(), []store.Report{{Kind: kind, Endpoint: endpoint, Time: model.MillisOf(time.Now()), Count: 500_000, Detail: "expired"}}))
	}
}

func (f *fixture) drain(rules store.NoticeRules, send sender) {
	for range 3 {
		claimed, err := f.Store.Notices.Claim(f.t.Context(), rules, maxPerMail)
		if must(f.t, err); len(claimed) > 0 {
			_, _ = f.deliver(f.t.Context(), claimed, send) // the unknown address is refused
		}
	}
}

// expect sends what is due, which must be one mail with all the words, or none.
func (f *fixture) expect(words ...string) {
	f.t.Helper()
	before := len(f.inbox.Mails())
	f.drain(f.rules, f.mail)
	mails := f.inbox.Mails()[before:]
	if len(mails) != min(len(words), 1) {
		f.t.Fatalf("got %+v, want %q", mails, words)
	}
	for _, word := range words {
		if text := mails[0].Header.Get("Subject") + mails[0].Body; !strings.Contains(text, word) || strings.Contains(text, "hunter2") || strings.Contains(text, "\nBcc") {
			f.t.Errorf("looked for %q in %s", word, text)
		}
	}
}

func TestAnOutageIsOneMail(t *testing.T) {
	onBoth(t, func(_ *testing.T, f *fixture) {
		f.raise("we_a", store.NoticeFailing, store.NoticeDead, store.NoticeDead)
		f.raise("we_b", store.NoticeFailing)
		f.rules.Delay = time.Hour
		f.expect()
		f.rules.Delay = 0
		f.expect("shop.example is failing (news of 2 endpoints)", "1000000 deliveries have failed", "we_b")

		f.raise("we_a", store.NoticeFailing, store.NoticeDead)
		f.expect()
		f.raise("we_a", store.NoticeRecovered)
		f.expect("has recovered")
		f.raise("we_a", store.NoticeFailing) // it flaps
		f.expect()
	})
}

func TestTenantsAreToldOfNewAddresses(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		list := model.EgressIPs{{IP: netip.MustParseAddr("203.0.113.7"), Status: model.EgressActive}}
		must(t, f.Registry.SetEgressIPs(t.Context(), list))
		list = append(list, model.EgressIP{IP: netip.MustParseAddr("203.0.113.8"), Status: model.EgressUpcoming, Region: "eu"})
		must(t, f.Registry.SetEgressIPs(t.Context(), list))
		f.raise("we_a", store.NoticeFailing)
		f.expect("come from have changed (news of 1 endpoint)", "203.0.113.7", "203.0.113.8      upcoming  eu", "It is failing")

		must(t, f.Registry.SetEgressIPs(t.Context(), list))
		f.expect()
		must(t, f.Registry.SetEgressIPs(t.Context(), nil))
		f.expect("No list")

		var told []notice
		f.drain(store.NoticeRules{Channel: store.ChannelOperator, Lease: lease}, func(_ context.Context, n []notice) (bool, error) {
			told = append(told, n...)
			return true, nil
		})
		if !slices.ContainsFunc(told, func(n notice) bool { return n.Kind == store.NoticeEgress && n.Count == 3 }) {
			t.Errorf("the operator was told %+v", told)
		}
	})
}

func TestAnOutageThatEndsFirstHasNoMail(t *testing.T) {
	onBoth(t, func(_ *testing.T, f *fixture) {
		f.raise("we_a", store.NoticeRecovered, store.NoticeFailing, store.NoticeRecovered)
		f.expect()
	})
}

func TestANoticeOutlastsAFailedSending(t *testing.T) {
	f := newFixture(t, "")
	f.raise("we_a", store.NoticeBlocked)
	f.drain(f.rules, func(context.Context, []notice) (bool, error) { return false, context.DeadlineExceeded })
	f.expect("not allowed")
}

func TestWhileWeAreSuspectOnlyTheOperatorHears(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		f.raise("", store.NoticeSuspect)
		f.raise("we_a", store.NoticeFailing)
		f.raise("we_ops", store.NoticeFailing)
		f.expect()
		f.drain(store.NoticeRules{Channel: store.ChannelOperator}, f.publish)
		got := map[string]string{}
		for _, r := range streamtest.Read(t, f.Stream, f.Names.Events, 2) {
			got[gjson.GetBytes(r.Value, "type").Str] = string(r.Key) + " " + gjson.GetBytes(r.Value, "data.endpoint_id").Str
		}
		if got["network.suspect"] != "operator " || got["endpoint.failing"] != "operator we_a" {
			t.Errorf("the operator got %v", got)
		}
	})
}

func TestBadMailSettingsQuoteNoPassword(t *testing.T) {
	for _, server := range []string{"ops:hunter2@mail.example", "smtp://ops:hunter2/@mail.example", "smtps://ops:hunter2@mail.example?tls=off"} {
		if _, err := NewMailer(server, "a@shop.example", ""); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", server, err)
		}
	}
}
