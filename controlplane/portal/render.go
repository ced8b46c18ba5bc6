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
	Tenant   string
	Operator bool // the page is of the operator's view
	Visiting bool // the operator is in a tenant's portal
	ReadOnly bool
	Token    string // of its forms; empty unless someone is signed in
	Done     string
	url      *url.URL
}

// doneMessages holds what a page may say of the form that led to it, so that a link can make it say nothing else.
var doneMessages = map[string]string{
	"saved": "Your changes are saved. Retries that are waiting follow them too, " +
		"but do not gain fields that they were made without.",
	"credentials": "The credentials are replaced. Retries that are waiting use them too.",
	"enable":      "The endpoint is enabled. Replay what it has missed, if you need that.",
	"pause":       "The endpoint is paused.",
	"resume":      "Sending has resumed.",
	"disable":     "The endpoint is disabled.",
	"expired":     "Only the newest secret signs from now on.",
	"deleted":     "The endpoint is deleted.",
	"resent":      "It is on its way again.",
}

// From returns the page's own address with another cursor.
func (f frame) From(cursor string) string {
	values := f.url.Query()
	values.Del("done")
	values.Set("cursor", cursor)
	return f.url.EscapedPath() + "?" + values.Encode()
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
		Brand: v.cfg.Brand, Tenant: v.Tenant, Operator: forOperator(v.r), Visiting: false, ReadOnly: v.ReadOnly,
		Token: v.formToken, Done: doneMessages[v.r.URL.Query().Get("done")], url: v.r.URL,
	}
	if shown.Address != "" {
		shown.url = &url.URL{Path: shown.Address}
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
