package portal

import (
	"bytes"
	"crypto/rand"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"hooklane/controlplane/service"
)

//go:embed pages
var pageFiles embed.FS

// parsePages joins each page with the files that all share, which are in parts.
func parsePages(a assets) (map[string]*template.Template, error) {
	funcs := template.FuncMap{"asset": a.link, "once": rand.Text}
	shared, err := template.New("").Funcs(formats()).Funcs(funcs).ParseFS(pageFiles, "pages/parts/*.html")
	if err != nil {
		return nil, err
	}
	files, err := fs.Glob(pageFiles, "pages/*.html")
	pages := map[string]*template.Template{}
	for i := 0; i < len(files) && err == nil; i++ {
		name := strings.TrimSuffix(path.Base(files[i]), ".html")
		pages[name], err = template.Must(shared.Clone()).ParseFS(pageFiles, files[i])
	}
	return pages, err
}

// view is what a template is given.
type view[T any] struct {
	Title   string
	Section string // of the navigation
	Address string // to show in place of the one that a form was sent to
	Problem *problem
	Data    T

	frame
}

// frame is what all pages know.
type frame struct {
	Brand    Brand
	Base     string // that the addresses of the place's pages start with
	Tenant   string
	Operator bool   // the visitor has signed in with an operator's key
	Actor    string // the name of that key
	May      abilities
	Now      time.Time
	Token    string // of its forms; empty unless someone is signed in
	Done     string
	url      *url.URL
}

// doneMessages holds what a page may say of the form that led to it, so that a link can make it say nothing else.
var doneMessages = map[string]string{
	"saved": "Your changes are saved. Retries that are waiting follow them too, " +
		"but do not gain fields that they were made without.",
	"credentials": "The credentials are replaced. Retries that are waiting use them too.",
	"enable":      "The endpoint is enabled. It gets the events from now on; a replay sends those that it has missed.",
	"pause":       "The endpoint is paused.",
	"resume":      "The endpoint is resumed.",
	"disable":     "The endpoint is disabled.",
	"expired":     "Only the newest secret signs from now on.",
	"deleted":     "The endpoint is deleted.",
	"resent":      "It is queued to be sent again.",

	"resent_endpoint_paused":  "It is queued, and is held " + holds[service.HeldByPause] + ".",
	"resent_sending_paused":   "It is queued, and is held " + holds[service.HeldBySending] + ".",
	"resent_region_down":      "It is queued, and is held " + holds[service.HeldByRegion] + ".",
	"resent_endpoint_failing": "It is queued, and is held " + holds[service.HeldByFailures] + ". Once that is fixed, send a test.",

	"erased":         "The payload is erased. What was still waiting is cancelled.",
	"letter_erased":  "Its bytes are erased.",
	"sessions_ended": "The tenant's links and sessions are ended.",
	"dismissed":      "It is dismissed.",
	"cancelled":      "They are cancelled. No attempt at them starts from now on.",
	"undone":         "The cancellation is undone. With no history, what it had cancelled is not sent.",
	"revoked":        "The key is revoked.",
}

// From returns the page's own address with another cursor.
func (f frame) From(cursor string) string {
	values := f.url.Query()
	values.Del("done")
	values.Set("cursor", cursor)
	return f.url.EscapedPath() + "?" + values.Encode()
}

// Home returns the address of the place's first page.
func (f frame) Home() string {
	if f.Operator && f.Tenant == "" {
		return f.Base
	}
	return f.Base + "/"
}

// Invalid reports whether the page's problem lies with a field.
func (v view[T]) Invalid(field string) bool { return v.Problem != nil && v.Problem.Field == field }

// ifSent returns the Address of a page that also answers forms.
func (v *visit) ifSent(address string) string {
	if v.r.Method != http.MethodPost {
		return ""
	}
	return address
}

func show[T any](v *visit, name string, shown view[T]) error {
	shown.frame = frame{
		Brand: v.cfg.Brand, Base: v.base(), Tenant: v.tenant, Operator: v.operator, Actor: v.caller.Actor(),
		May: abilitiesOf(v.caller), Now: time.Now(),
		Token: v.formToken, Done: doneMessages[v.r.URL.Query().Get("done")], url: v.r.URL,
	}
	if address, err := url.Parse(shown.Address); err == nil && shown.Address != "" {
		shown.url = address
	}
	if shown.Problem != nil {
		v.status = shown.Problem.status
	}
	var text bytes.Buffer
	if err := v.pages[name].ExecuteTemplate(&text, "layout", shown); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(v.status)
	_, _ = text.WriteTo(v.w) // fails only if the visitor has gone
	return nil
}
