//go:build !race

package main

import (
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	svix "github.com/svix/svix-webhooks/go"
	"github.com/svix/svix-webhooks/go/models"
)

// svixSite retries only after an hour, so that the stories see one failed attempt.
func svixSite(s *site) *site {
	s.flags[slices.Index(s.flags, "--retry-schedule")+1] = "1h"
	return s.start("--allow-http", "--svix-headers")
}

func TestSvixSDKs(t *testing.T) {
	clients := foreignClients(t)
	onBothSetups(t, func(t *testing.T, s *site) {
		svixSite(s).awaitReady(s.ops)
		tellSvixStories(t, clients, s.api, s.adminKey)
	})
}

// This shows that the stories ask for nothing that Svix itself does not do. See docs/contributing/development.md.
func TestSvixSDKsOnAnotherServer(t *testing.T) {
	server, key, found := strings.Cut(os.Getenv("HOOKLANE_TEST_SVIX"), " ")
	if !found {
		t.Skip(`HOOKLANE_TEST_SVIX is not "URL KEY"`)
	}
	tellSvixStories(t, foreignClients(t), server, key)
}

func tellSvixStories(t *testing.T, clients, server, key string) {
	for _, version := range []string{"svix-1", "svix-2"} {
		t.Run("python "+version, func(t *testing.T) {
			python := command(t, clients+"/python/bin/python", "-c", readText(t, "testdata/svix_story.py"), server, key, rand.Text())
			python.Env = append(python.Env, "PYTHONPATH="+clients+"/"+version)
			spawn(t, python).succeed()
		})
		t.Run("javascript "+version, func(t *testing.T) {
			node := command(t, "node", "--input-type=module", "-e", readText(t, "testdata/svix_story.mjs"), version, server, key, rand.Text())
			node.Dir = clients
			spawn(t, node).succeed()
		})
	}
	t.Run("go svix-1", func(t *testing.T) { tellSvixStoryInGo(t, server, key, rand.Text()) })
}

func newSvixClient(t testing.TB, server, key string, transport http.RoundTripper) *svix.Svix {
	u, err := url.Parse(server)
	var client *svix.Svix
	if err == nil {
		client, err = svix.New(key, &svix.SvixOptions{ServerUrl: u, HTTPClient: &http.Client{Transport: transport, Timeout: patience}})
	}
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// result holds what a call of the SDK returns, so that the call can be checked in one expression.
type result[T any] struct {
	value T
	err   error
}

func of[T any](value T, err error) result[T] { return result[T]{value, err} }

func (r result[T]) in(t *testing.T) T {
	t.Helper()
	must(t, r.err)
	return r.value
}

func (r result[T]) refused(t *testing.T, status int) {
	t.Helper()
	if e, ok := errors.AsType[*svix.Error](r.err); !ok || e.Status() != status {
		t.Fatalf("got %v, want a %d", r.err, status)
	}
}

func expectSame[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func column[R, T any](rows []R, field func(R) T) (values []T) {
	for _, row := range rows {
		values = append(values, field(row))
	}
	return values
}

// tellSvixStoryInGo is the story of testdata/svix_story.py.
func tellSvixStoryInGo(t *testing.T, server, key, word string) {
	ctx, client, began := t.Context(), newSvixClient(t, server, key, nil), time.Now().Add(-time.Minute)
	type request struct {
		http.Header
		body string
	}
	var mu sync.Mutex
	var failing atomic.Bool
	arrived := map[string][]request{}
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a part of it is not verified
		if failing.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = io.WriteString(w, "thanks")
		mu.Lock()
		defer mu.Unlock()
		arrived[r.Header.Get("svix-id")] = append(arrived[r.Header.Get("svix-id")], request{r.Header, string(body)})
	}))
	defer receiver.Close()
	webhook := func(id, secret string, count int) (got request) {
		eventually(t, "a webhook", func() bool {
			mu.Lock()
			defer mu.Unlock()
			if len(arrived[id]) >= count {
				got = arrived[id][count-1]
			}
			return got.Header != nil
		})
		byName := http.Header{}
		for _, name := range []string{"Svix-Id", "Svix-Timestamp", "Svix-Signature"} {
			byName[name] = got.Header[name]
		}
		must(t, of(svix.NewWebhook(secret)).in(t).Verify([]byte(got.body), byName))
		return got
	}

	paid, old, types := word+".paid", word+".old", client.EventType
	schemas := map[string]any{"1": map[string]any{"type": "object", "examples": []any{map[string]any{"total": 7.0}}}}
	expectSame(t, *of(types.Create(ctx, models.EventTypeIn{Name: paid, Description: "Paid", Schemas: &schemas}, nil)).in(t).Schemas, schemas)
	of(types.Create(ctx, models.EventTypeIn{Name: paid, Description: "Again"}, nil)).refused(t, http.StatusConflict)
	expectSame(t, of(types.Update(ctx, old, models.EventTypeUpdate{Description: "Old"})).in(t).Name, old)
	expectSame(t, of(types.Patch(ctx, old, models.EventTypePatch{Deprecated: new(true)})).in(t).Deprecated, true)
	must(t, types.Delete(ctx, old, nil))
	expectSame(t, *of(types.Get(ctx, old)).in(t).Archived, true)
	names := column(of(types.List(ctx, nil)).in(t).Data, func(e models.EventTypeOut) string { return e.Name })
	expectSame(t, slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, word) }), []string{paid})

	apps, gold := client.Application, map[string]string{"plan": "gold"}
	app := of(apps.GetOrCreate(ctx, models.ApplicationIn{Name: "Shop", Uid: &word, Metadata: &gold}, nil)).in(t)
	expectSame(t, of(apps.GetOrCreate(ctx, models.ApplicationIn{Name: "Other", Uid: &word}, nil)).in(t).Name, "Shop")
	of(apps.Create(ctx, models.ApplicationIn{Name: "Other", Uid: &word}, nil)).refused(t, http.StatusConflict)
	expectSame(t, of(apps.Patch(ctx, word, models.ApplicationPatch{Name: new("Shop Ltd")})).in(t).Metadata, gold)
	expectSame(t, len(of(apps.Update(ctx, app.Id, models.ApplicationIn{Name: "Shop", Uid: &word})).in(t).Metadata), 0)
	expectSame(t, of(apps.Get(ctx, word)).in(t).Id, app.Id)
	expectSame(t, slices.ContainsFunc(of(apps.List(ctx, nil)).in(t).Data, func(a models.ApplicationOut) bool { return a.Id == app.Id }), true)

	endpoints, rate := client.Endpoint, new(uint16(100))
	of(endpoints.Create(ctx, word, models.EndpointIn{Url: receiver.URL, FilterTypes: []string{old}}, nil)).refused(t, http.StatusUnprocessableEntity)
	endpoint := of(endpoints.Create(ctx, word, models.EndpointIn{Url: receiver.URL, Uid: new("main"), FilterTypes: []string{paid}, ThrottleRate: rate}, nil)).in(t)
	expectSame(t, []any{endpoint.FilterTypes, *endpoint.ThrottleRate}, []any{[]string{paid}, *rate})
	whole := models.EndpointUpdate{Url: receiver.URL, Uid: new("main"), FilterTypes: []string{paid}, Description: new("Orders")}
	expectSame(t, of(endpoints.Update(ctx, word, "main", whole)).in(t).Id, endpoint.Id)
	expectSame(t, of(endpoints.Patch(ctx, word, endpoint.Id, models.EndpointPatch{Metadata: &gold})).in(t).Description, "Orders")
	expectSame(t, len(of(endpoints.List(ctx, word, nil)).in(t).Data), 1)
	must(t, endpoints.UpdateHeaders(ctx, word, "main", models.EndpointHeadersIn{Headers: map[string]string{"X-Shop": "1", "Authorization": "Bearer hush"}}))
	must(t, endpoints.PatchHeaders(ctx, word, "main", models.EndpointHeadersPatchIn{Headers: map[string]string{"X-Shop": "2"}}))
	expectSame(t, *of(endpoints.GetHeaders(ctx, word, "main")).in(t),
		models.EndpointHeadersOut{Headers: map[string]string{"X-Shop": "2"}, Sensitive: []string{"Authorization"}})
	secret := of(endpoints.GetSecret(ctx, word, "main")).in(t).Key

	send := func(total int, eventID, idempotencyKey *string) result[*models.MessageOut] {
		message := models.MessageIn{EventType: paid, EventId: eventID, Payload: map[string]any{"total": total}}
		return of(client.Message.Create(ctx, word, message, &svix.MessageCreateOptions{IdempotencyKey: idempotencyKey}))
	}
	payloadOf := func(id string) map[string]any {
		return of(client.Message.Get(ctx, word, id, &svix.MessageGetOptions{WithContent: new(true)})).in(t).Payload
	}
	first := send(1, new("order.1"), nil).in(t).Id
	expectSame(t, payloadOf("order.1"), map[string]any{"total": 1.0})
	send(1, new("order.1"), nil).refused(t, http.StatusConflict)
	got := webhook(first, secret, 1)
	expectSame(t, []string{got.Get("X-Shop"), got.Get("Authorization"), got.body}, []string{"2", "Bearer hush", `{"total":1}`})
	second := send(2, nil, &word).in(t).Id
	expectSame(t, send(2, nil, &word).in(t).Id, second)
	webhook(second, secret, 1)
	failing.Store(true)
	third := send(3, nil, nil).in(t).Id
	webhook(third, secret, 1)
	failing.Store(false)

	expectPage := func(iterator *string, done bool, ids ...string) *models.ListResponseMessageOut {
		page := of(client.Message.List(ctx, word, &svix.MessageListOptions{Limit: new(uint64(2)), Iterator: iterator})).in(t)
		expectSame(t, []any{column(page.Data, func(m models.MessageOut) string { return m.Id }), page.Done}, []any{ids, done})
		return page
	}
	expectPage(expectPage(expectPage(nil, false, third, second).Iterator, true, first).PrevIterator, true, third, second)

	attempts := client.MessageAttempt
	attemptsOf := func(id string) []models.MessageAttemptOut {
		return of(attempts.ListByMsg(ctx, word, id, &svix.MessageAttemptListByMsgOptions{WithContent: new(true)})).in(t).Data
	}
	eventually(t, "three attempts", func() bool { return len(of(attempts.ListByEndpoint(ctx, word, "main", nil)).in(t).Data) == 3 })
	failed := attemptsOf(third)[0]
	expectSame(t, []any{int(failed.Status), int(failed.ResponseStatusCode), failed.Response}, []any{2, 500, "thanks"})
	sent := of(attempts.ListAttemptedMessages(ctx, word, "main", nil)).in(t).Data
	expectSame(t, column(sent, func(m models.EndpointMessageOut) int { return int(m.Status) }), []int{3, 0, 0})
	expectSame(t, of(attempts.ListAttemptedDestinations(ctx, word, first, nil)).in(t).Data[0].Id, endpoint.Id)
	eventually(t, "the stats", func() bool { return of(endpoints.GetStats(ctx, word, "main", nil)).in(t).Fail == 1 })
	expectSame(t, of(endpoints.Recover(ctx, word, "main", models.RecoverIn{Since: began}, nil)).in(t).Task, "endpoint.recover")
	webhook(third, secret, 2)
	of(attempts.Resend(ctx, word, "order.1", "main", nil)).in(t)
	webhook(first, secret, 2)
	eventually(t, "a manual attempt", func() bool { return attemptsOf(first)[0].TriggerType == 1 })

	must(t, endpoints.RotateSecret(ctx, word, "main", models.EndpointSecretRotateIn{Key: new("whsec_" + strings.Repeat("A", 100))}, nil))
	example := of(endpoints.SendExample(ctx, word, "main", models.EventExampleIn{EventType: paid}, nil)).in(t).Id
	webhook(example, secret, 1)
	expectSame(t, webhook(example, of(endpoints.GetSecret(ctx, word, "main")).in(t).Key, 1).body, `{"total":7}`)

	must(t, attempts.ExpungeContent(ctx, word, third, failed.Id))
	expectSame(t, of(attempts.Get(ctx, word, third, failed.Id, nil)).in(t).Response, "EXPUNGED")
	must(t, client.Message.ExpungeContent(ctx, word, first))
	expectSame(t, payloadOf(first), map[string]any{"expired": true})
	of(attempts.Resend(ctx, word, first, "main", nil)).refused(t, http.StatusBadRequest)

	token := of(client.Authentication.AppPortalAccess(ctx, word, models.AppPortalAccessIn{}, nil)).in(t).Token
	customer := newSvixClient(t, server, token, nil)
	expectSame(t, of(customer.Endpoint.Get(ctx, word, "main")).in(t).Id, endpoint.Id)
	of(customer.Application.List(ctx, nil)).refused(t, http.StatusForbidden)
	of(newSvixClient(t, server, "wrong", nil).Application.List(ctx, nil)).refused(t, http.StatusUnauthorized)

	must(t, endpoints.Delete(ctx, word, "main"))
	of(endpoints.Get(ctx, word, endpoint.Id)).refused(t, http.StatusNotFound)
	must(t, apps.Delete(ctx, word))
	send(4, nil, nil).refused(t, http.StatusNotFound)
}
