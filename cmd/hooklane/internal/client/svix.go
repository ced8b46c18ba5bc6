package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/task"
)

// ErrNoRoute is wrapped by the error of a path that the server does not have at all.
var ErrNoRoute = errors.New("it has no such route")

// Svix reads from a Svix server. It changes nothing there.
type Svix struct {
	root, token string
	http        http.Client
}

// NewSvix takes the server's URL as an SDK does, or with the API's own path at its end.
func NewSvix(serverURL, token string, connections int) (*Svix, error) {
	root := strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(serverURL), "/"), "/api/v1")
	if u, err := url.Parse(root); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("--url must be a URL such as https://api.eu.svix.com")
	}
	words := strings.Fields(token) // the server prints it behind "Token (Bearer):"
	if len(words) == 0 {
		return nil, errors.New("--token must not be empty")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = connections
	return &Svix{root + "/api/v1", words[len(words)-1], http.Client{
		Transport: transport, Timeout: callTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Get waits out a rate limit, and a short outage. The path is under /api/v1.
func (s *Svix) Get(ctx context.Context, path string) (gjson.Result, error) {
	const tries = 6
	for try := 1; ; try++ {
		answer, err := s.get(ctx, path)
		e, _ := errors.AsType[*Error](err)
		// No answer at all most often means a wrong URL, so that is not waited for long.
		if !IsTransient(err) || try == tries || e.Status == 0 && try == 2 {
			return answer, err
		}
		if err := task.Sleep(ctx, min(max(e.retryAfter, time.Second<<try/4), callTimeout)); err != nil {
			return answer, err
		}
	}
}

func (s *Svix) get(ctx context.Context, path string) (none gjson.Result, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.root+path, nil)
	if err != nil {
		return none, err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := s.http.Do(request)
	var text []byte
	if err == nil {
		defer response.Body.Close()
		text, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	}
	if err != nil {
		return none, cmp.Or[error](ctx.Err(), &Error{text: Printable(fmt.Sprintf("no answer from Svix (%v): check --url", err))})
	}
	answer := gjson.ParseBytes(text)
	if response.StatusCode == http.StatusOK && answer.IsObject() && gjson.ValidBytes(text) {
		return answer, nil
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	e := &Error{Status: response.StatusCode, retryAfter: time.Duration(seconds) * time.Second}
	e.text = Printable("Svix answered " + response.Status + ": " + cmp.Or(svixDetail(answer), "check --url"))
	switch {
	case e.Status == http.StatusUnauthorized:
		e.text += " (check --token, and that --url is of its region)"
	case e.Status == http.StatusNotImplemented, e.Status == http.StatusNotFound && svixDetail(answer) == "":
		return none, fmt.Errorf("%w; %w", e, ErrNoRoute)
	}
	return none, e
}

// Rows goes through every page of a list, oldest first. An error is the last that it yields.
func (s *Svix) Rows(ctx context.Context, path string, filters url.Values) iter.Seq2[gjson.Result, error] {
	return func(yield func(gjson.Result, error) bool) {
		query := url.Values{"limit": {strconv.Itoa(PageRows)}, "order": {"ascending"}}
		maps.Copy(query, filters)
		for {
			page, err := s.Get(ctx, path+"?"+query.Encode())
			next, done := page.Get("iterator").Str, page.Get("done").Bool()
			if err == nil && (!page.Get("data").IsArray() || !done && (next == "" || next == query.Get("iterator"))) {
				err = errors.New("the answer is not a list of Svix's API: check --url")
			}
			if err != nil {
				yield(page, err)
				return
			}
			for _, row := range page.Get("data").ForEach {
				if !yield(row, nil) {
					return
				}
			}
			if done {
				return
			}
			query.Set("iterator", next)
		}
	}
}
