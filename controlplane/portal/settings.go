package portal

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"hooklane/controlplane/service"
)

// settings is the text in an endpoint's form. A field has the name that service.Error gives it.
type settings map[string]string

func settingsOf(e service.Endpoint) settings {
	var headers []string
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		headers = append(headers, name+": "+e.Headers[name])
	}
	s := settings{
		"url":             e.URL,
		"description":     e.Description,
		"events":          eventsText(e.Events),
		"signature":       string(e.Signature),
		"headers":         strings.Join(headers, "\n"),
		"max_concurrency": textOf(e.MaxConcurrency),
		"rate_limit":      "",
		"timeout":         textOf(e.Timeout),
		"ordering":        e.Ordering,
		"api_version":     textOf(e.APIVersion),
		"payload":         e.Payload,
		"fields":          strings.Join(e.Fields, ", "),
		"filter":          textOf(e.Filter),
		"template":        textOf(e.Template),
		"channels":        strings.Join(e.Channels, ", "),
		"rotate_every":    textOf(e.RotateEvery),
		"http2":           e.HTTP2,

		"batch.max_events": "",
		"batch.max_wait":   "",
	}
	if b := e.Batch; b != nil {
		s["batch.max_events"], s["batch.max_wait"] = strconv.Itoa(b.MaxEvents.Value), b.MaxWait.Value
	}
	if e.RateLimit != nil {
		s["rate_limit"] = strconv.FormatFloat(*e.RateLimit, 'f', -1, 64) // with no exponent
	}
	return s
}

// eventsText is the same for any order, since the picker has its own. It is empty for all events.
func eventsText(patterns []string) string {
	if slices.Equal(patterns, []string{"*"}) {
		return ""
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(patterns))), ", ")
}

const eventSeparators = ", \t\n"

func (v *visit) typedSettings() settings {
	s := settingsOf(service.Endpoint{})
	for name := range s {
		s[name] = strings.ReplaceAll(v.field(name), "\r\n", "\n")
	}
	picked := validText(strings.Join(v.r.PostForm["event"], " "))
	if events, err := readList(eventSeparators)(s["events"] + " " + picked); err == nil {
		s["events"] = eventsText(events)
	}
	return s
}

// settingsDiff compares a form with the stored settings, and keeps the error of a field that cannot be read.
type settingsDiff struct {
	typed, stored settings
	err           error
}

// changed leaves out a field that is unchanged, which the audit log would name, and resets a field that was emptied.
func changed[T any](d *settingsDiff, name string, read func(text string) (T, error)) service.Optional[T] {
	switch d.typed[name] {
	case d.stored[name]:
		return service.Optional[T]{}
	case "":
		return service.Null[T]()
	}
	value, err := read(d.typed[name])
	if err != nil {
		d.err = badField(name, fieldSentence(name, err.Error()))
	}
	return service.Set(value)
}

// endpointChange returns what some settings change of a stored endpoint, which is zero if the form adds an endpoint.
func (v *visit) endpointChange(stored service.Endpoint, typed settings) (service.EndpointChange, error) {
	d := &settingsDiff{typed: typed, stored: settingsOf(stored)}
	authChange, badAuth := v.authChange(stored)
	change := service.EndpointChange{
		URL:            changed(d, "url", readText),
		Description:    changed(d, "description", readText),
		Events:         changed(d, "events", readList(eventSeparators)),
		Signature:      changed(d, "signature", readText),
		Headers:        changed(d, "headers", readHeaders),
		MaxConcurrency: changed(d, "max_concurrency", readWholeNumber),
		RateLimit:      changed(d, "rate_limit", readNumber),
		Timeout:        changed(d, "timeout", readInUnit("s")),
		Ordering:       changed(d, "ordering", readText),
		APIVersion:     changed(d, "api_version", readText),
		Payload:        changed(d, "payload", readText),
		Fields:         changed(d, "fields", readList(",\n")), // a path may hold a space
		Filter:         changed(d, "filter", readText),
		Template:       changed(d, "template", readText),
		Channels:       changed(d, "channels", readList(", \t\n")),
		RotateEvery:    changed(d, "rotate_every", readInUnit("d")),
		HTTP2:          changed(d, "http2", readText),
		Batch:          d.batch(),
		Auth:           authChange,
	}
	return change, errors.Join(d.err, badAuth)
}

// batch turns batching off when its size is emptied.
func (d *settingsDiff) batch() service.Optional[service.Batching] {
	b := service.Batching{
		MaxEvents: changed(d, "batch.max_events", readWholeNumber), MaxWait: changed(d, "batch.max_wait", readInUnit("s")),
	}
	switch {
	case b.MaxEvents.Null:
		return service.Null[service.Batching]()
	case d.typed["batch.max_events"] == "" && b.MaxWait.HasValue():
		d.err = badField("batch.max_events", "Say how many events a request may have, or leave the wait empty too.")
	case b != service.Batching{}:
		return service.Set(b)
	}
	return service.Optional[service.Batching]{}
}

func readText(text string) (string, error) { return text, nil }

// readList returns a reader that splits a text at any of the separators.
func readList(separators string) func(string) ([]string, error) {
	return func(text string) ([]string, error) {
		items := strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(separators, c) })
		if len(items) == 0 {
			return nil, errors.New("must name something, or be left empty")
		}
		return items, nil
	}
}

// readInUnit returns a reader of a duration, which gives a bare number a unit.
func readInUnit(unit string) func(string) (string, error) {
	return func(text string) (string, error) {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += unit
		}
		return text, nil
	}
}

func readNumber(text string) (float64, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return 0, fmt.Errorf("must be a number with no comma or unit, not %q", text)
	}
	return n, nil
}

func readWholeNumber(text string) (int, error) {
	n, err := readNumber(text)
	if err != nil || n != float64(int32(n)) {
		return 0, fmt.Errorf("must be a whole number such as 10, not %q", text)
	}
	return int(n), nil
}

func readHeaders(text string) (map[string]string, error) {
	headers := map[string]string{}
	for i, line := range strings.Split(text, "\n") {
		name, value, found := strings.Cut(strings.TrimSpace(line), ":")
		_, twice := headers[name]
		switch {
		case twice:
			return nil, fmt.Errorf("must each be given once, and line %d repeats one", i+1)
		case found:
			headers[name] = strings.TrimSpace(value)
		case name != "":
			return nil, fmt.Errorf("must each be a name, a colon and a value, and line %d has no colon", i+1)
		}
	}
	return headers, nil
}
