package svix

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// query reads a request's parameters. Its first error stays in err.
type query struct {
	values url.Values
	err    error
}

func (x *exchange) query() *query { return &query{values: x.r.URL.Query()} }

func (q *query) fail(err error) { q.err = cmp.Or(q.err, err) }

func (q *query) flag(name string, byDefault bool) bool {
	if !q.values.Has(name) {
		return byDefault
	}
	on, err := strconv.ParseBool(q.values.Get(name))
	if err != nil {
		q.fail(badRequest(name + " must be true or false"))
	}
	return on
}

// number returns nil if the parameter is absent. If any choices are given, it must be one of them.
func (q *query) number(name string, choices ...int) *int {
	if !q.values.Has(name) {
		return nil
	}
	n, err := strconv.Atoi(q.values.Get(name))
	switch {
	case err != nil || n < 0:
		q.fail(badRequest(name + " must be a whole number"))
	case choices != nil && !slices.Contains(choices, n):
		q.fail(badRequest(fmt.Sprintf("%s must be one of %v", name, choices)))
	}
	return &n
}

// time returns zero if the parameter is absent.
func (q *query) time(name string) time.Time {
	if !q.values.Has(name) {
		return time.Time{}
	}
	// The + of a time zone arrives as a space, if it was not escaped.
	t, err := time.Parse(time.RFC3339, strings.ReplaceAll(q.values.Get(name), " ", "+"))
	if err != nil {
		t, err = model.ParseInstant(q.values.Get(name))
	}
	if err != nil {
		q.fail(badRequest(name + " " + err.Error()))
	}
	return t
}

// names takes a list in each way that an SDK writes one: with commas, repeated, or repeated with brackets.
func (q *query) names(name string, rule nameRule) (names []string) {
	for key, values := range q.values {
		if key == name || strings.HasPrefix(key, name+"[") && strings.HasSuffix(key, "]") {
			names = append(names, strings.Split(strings.Join(values, ","), ",")...)
		}
	}
	for _, each := range names {
		if problem := rule.problemWith(each); problem != "" {
			q.fail(invalidQuery(name, problem))
		}
	}
	return names
}

func (q *query) filter() service.MessageFilter {
	f := service.MessageFilter{
		Types:    append(q.names("event_types", plainName), q.names("event_type", plainName)...),
		Channels: append(q.names("channel", channelName), q.names("channels", channelName)...),
	}
	switch tags := q.names("tag", tagName); len(tags) {
	case 0:
	case 1:
		f.Tag = tags[0]
	default:
		q.fail(invalidQuery("tag", "must be one tag"))
	}
	return f
}

// withContent is true by default, though newer SDKs send false by default.
func (q *query) withContent() bool { return q.flag("with_content", true) }
