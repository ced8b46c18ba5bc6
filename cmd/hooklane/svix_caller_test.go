package main

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// svixCaller calls Svix's API with one set of headers.
type svixCaller struct {
	t      *testing.T
	client *http.Client
	root   string
	header http.Header
}

func (s *site) svix() svixCaller {
	return svixCaller{s.t, s.client, s.api + "/api/v1", http.Header{}}.as(s.adminKey)
}

func (c svixCaller) with(name, value string) svixCaller {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

func (c svixCaller) as(key string) svixCaller { return c.with("Authorization", "Bearer "+key) }

type svixAnswer struct {
	gjson.Result
	t      *testing.T
	status int
}

// try takes a method and a path, as in "GET /app". It may be called from any goroutine.
func (c svixCaller) try(call, body string) svixAnswer {
	method, path, _ := strings.Cut(call, " ")
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.root+path, strings.NewReader(body))
	var resp *http.Response
	if err == nil {
		req.Header = c.header
		resp, err = c.client.Do(req)
	}
	if err != nil {
		return svixAnswer{gjson.Result{Raw: err.Error()}, c.t, 0}
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body) // a part of it fails the checks
	return svixAnswer{gjson.ParseBytes(text), c.t, resp.StatusCode}
}

func (c svixCaller) expect(want int, call, body string) svixAnswer {
	c.t.Helper()
	answer := c.try(call, body)
	if answer.status != want {
		c.t.Fatalf("%s %.200s: got %d %s; want %d", call, body, answer.status, answer.Raw, want)
	}
	return answer
}

func (c svixCaller) get(path string) svixAnswer {
	c.t.Helper()
	return c.expect(http.StatusOK, "GET "+path, "")
}

func (c svixCaller) await(path, part, want string) (answer svixAnswer) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint(part, " of ", path, " to be ", want), func() bool {
		answer = c.try("GET "+path, "")
		return answer.Get(part).String() == want
	})
	return answer
}

// has checks pairs of a path, and the JSON or the text that is found there.
func (a svixAnswer) has(pairs ...string) svixAnswer {
	a.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := a.Get(pairs[i]).Raw; got != pairs[i+1] && got != strconv.Quote(pairs[i+1]) {
			a.t.Errorf("%s is %s, want %s, in %.1000s", pairs[i], got, pairs[i+1], a.Raw)
		}
	}
	return a
}

func (a svixAnswer) id() string { return a.Get("id").Str }

// addApp makes an application with a uid, and returns its path.
func (c svixCaller) addApp(uid string) string {
	c.t.Helper()
	c.expect(http.StatusCreated, "POST /app", fmt.Sprintf(`{"name":"Shop","uid":%q}`, uid))
	return "/app/" + uid
}

// addEndpoint makes an endpoint for r, and returns its path.
func (c svixCaller) addEndpoint(app string, r *receiver, moreFields ...string) string {
	c.t.Helper()
	fields := strings.Join(append(moreFields, fmt.Sprintf(`"url":%q,"secret":%q`, r.url, r.secret)), ",")
	return app + "/endpoint/" + c.expect(http.StatusCreated, "POST "+app+"/endpoint", "{"+fields+"}").id()
}

func svixMessage(moreFields ...string) string {
	return "{" + strings.Join(append(moreFields, `"eventType":"order.paid","payload":{"total":1}`), ",") + "}"
}

// send creates a message, and returns its id.
func (c svixCaller) send(app string, moreFields ...string) string {
	c.t.Helper()
	return c.expect(http.StatusAccepted, "POST "+app+"/msg", svixMessage(moreFields...)).id()
}
