package portal

import (
	"context"
	"net/http"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
)

// The number of rows in a page of a list.
const (
	pageRows     = 20
	longPageRows = 50
	maxRows      = 250 // the most that the service gives
)

// A page answers one request. The error that it returns is shown as a page of its own.
type page func(*visit) error

// visit is one request, and who makes it.
type visit struct {
	*Portal
	place
	w      http.ResponseWriter
	r      *http.Request
	status int // of the answer

	ctx       context.Context // the service's calls under it count as one call
	caller    auth.Caller     // zero unless someone is signed in
	formToken string          // likewise
}

func (p *Portal) handle(serve page) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Portal: p, place: placeOf(r), w: w, r: r, status: http.StatusOK, ctx: r.Context()}
		if err := serve(v); err != nil {
			v.fail(err)
		}
		p.cfg.Shared.CountRequest(r.Context(), v.status)
	})
}

// readForm reports whether the form is whole, and has at most maxBytes once it is decoded.
func (v *visit) readForm(maxBytes int) bool {
	const escapedByte = len("%00")
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, int64(escapedByte*maxBytes))
	err := v.r.ParseForm()
	for _, values := range v.r.PostForm {
		for _, value := range values {
			maxBytes -= len(value)
		}
	}
	return err == nil && maxBytes >= 0
}

// id returns the id in the page's path.
func (v *visit) id() string { return v.r.PathValue("id") }

// field returns a field of the form or the query, without the space around it.
func (v *visit) field(name string) string { return strings.TrimSpace(validText(v.r.Form.Get(name))) }

// fields returns some fields by name, for a form that is shown again.
func (v *visit) fields(names ...string) map[string]string {
	typed := map[string]string{}
	for _, name := range names {
		typed[name] = v.field(name)
	}
	return typed
}

// ifTyped leaves out a field that was left empty.
func ifTyped(text string) service.Optional[string] {
	return service.Optional[string]{Given: text != "", Value: text}
}

// instant is ifTyped for a time.
func instant(text string) service.Optional[service.Instant] {
	return service.Optional[service.Instant]{Given: text != "", Value: service.Instant(text)}
}

// listField splits a field at any of the separators, and leaves it out if it was left empty.
func (v *visit) listField(name, separators string) (none service.Optional[[]string], _ error) {
	if v.field(name) == "" {
		return none, nil
	}
	items, err := readList(separators)(v.field(name))
	if err != nil {
		return none, badField(name, fieldSentence(name, err.Error()))
	}
	return service.Set(items), nil
}

// exactField is for a field of the form whose space matters, such as a password.
func (v *visit) exactField(name string) string { return validText(v.r.PostForm.Get(name)) }

// minuteLayout is that of a datetime-local field. The script shows such a field in the visitor's time zone.
const minuteLayout = "2006-01-02T15:04"

// timeField reads a time from a form. A time with no zone comes from a browser without the script, whose form says UTC.
func (v *visit) timeField(name string) (forService, forForm string) {
	text := v.field(name)
	for _, layout := range []string{time.RFC3339, minuteLayout} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.Format(time.RFC3339), t.UTC().Format(minuteLayout)
		}
	}
	return text, "" // the service knows more spellings, and says what is wrong with the rest
}

func (v *visit) pageQuery(rows int) service.PageQuery {
	return service.PageQuery{Limit: rows, Cursor: v.field("cursor")}
}

func (v *visit) redirect(to string) error {
	v.status = http.StatusSeeOther
	http.Redirect(v.w, v.r, to, v.status)
	return nil
}
