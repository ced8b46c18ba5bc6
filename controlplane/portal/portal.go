package portal

import (
	"cmp"
	"html/template"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
)

// Prefix starts the path of every page.
const Prefix = "/portal"

const operatorPrefix = Prefix + "/operator"

// Config holds what New needs.
type Config struct {
	Shared       *frontend.Shared
	Tokens       *Tokens
	SignOuts     SignOuts
	Brand        Brand
	FrameOrigins []string // from ParseOrigin
	Session      time.Duration
	Logger       *slog.Logger
}

// Portal is the http.Handler of all that is under Prefix.
type Portal struct {
	cfg     Config
	service *service.Service
	pages   map[string]*template.Template
	assets  assets
	handler http.Handler
}

// New returns a Portal.
func New(cfg Config) (p *Portal, err error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	p = &Portal{cfg: cfg, service: cfg.Shared.Service, assets: newAssets(cfg.Brand)}
	if p.pages, err = parsePages(p.assets); err != nil {
		return nil, err
	}
	guard := http.NewCrossOriginProtection()
	guard.SetDenyHandler(p.handle(func(*visit) error { return errForged }))
	if origin := cfg.Tokens.origin; origin != "" { // a proxy in front may change Host
		err = guard.AddTrustedOrigin(origin)
	}
	p.handler = guard.Handler(p.routes())
	return p, err
}

func (p *Portal) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	framers := "'none'"
	if len(p.cfg.FrameOrigins) > 0 && !placeOf(r).operator {
		framers = strings.Join(p.cfg.FrameOrigins, " ")
	}
	h := w.Header()
	h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "+
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors "+framers)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	p.handler.ServeHTTP(w, r)
}
