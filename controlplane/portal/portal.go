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

func (p *Portal) routes() *http.ServeMux {
	mux := http.NewServeMux()
	add := func(admit func(page) http.Handler, routes map[string]page) {
		for route, serve := range routes {
			mux.Handle(strings.Replace(route, "/", Prefix+"/", 1), admit(serve))
		}
	}
	add(p.public, map[string]page{
		"/":                       func(*visit) error { return errNoPage },
		"GET /enter":              enter,
		"GET /operator/sign-in":   showSignIn,
		"POST /operator/sign-in":  signInOperator,
		"POST /operator/sign-out": signOut,
		"POST /sign-out":          signOut,
	})
	add(p.signedIn, map[string]page{
		"GET /{$}":                         listEndpoints,
		"GET /endpoints/new":               showNewEndpoint,
		"POST /endpoints/new":              createEndpoint,
		"GET /endpoints/{id}":              showEndpoint,
		"GET /endpoints/{id}/settings":     showSettings,
		"POST /endpoints/{id}/settings":    saveSettings,
		"POST /endpoints/{id}/credentials": replaceCredentials,
		"POST /endpoints/{id}/test":        testEndpoint,
		"POST /endpoints/{id}/enable":      enableEndpoint,
		"POST /endpoints/{id}/pause":       changeEndpoint(service.Endpoints.Pause, "pause"),
		"POST /endpoints/{id}/resume":      changeEndpoint(service.Endpoints.Resume, "resume"),
		"POST /endpoints/{id}/disable":     changeEndpoint(service.Endpoints.Disable, "disable"),
		"POST /endpoints/{id}/expire":      changeEndpoint(service.Endpoints.ExpirePreviousSecrets, "expired"),
		"POST /endpoints/{id}/secret":      showScheduledSecret,
		"POST /endpoints/{id}/rotate":      rotateSecret,
		"POST /endpoints/{id}/delete":      deleteEndpoint,
		"GET /endpoints/{id}/replay":       showNewReplay,
		"POST /endpoints/{id}/replay":      startReplay,
		"GET /replays/{id}":                showReplay,
		"POST /replays/{id}/cancel":        cancelReplay,
		"GET /events":                      listEvents,
		"GET /events/{id}":                 showEvent,
		"GET /events/{id}/payload":         sendPayload,
		"POST /events/{id}/resend":         resendEvent,
		"GET /event-types":                 listEventTypes,
		"GET /event-types/{id}":            showEventType,
		"POST /test":                       testEventType,
		"GET /asyncapi.json":               sendAsyncAPI,
		"GET /addresses":                   showAddresses,

		"GET /operator":                   showCluster,
		"GET /operator/tenants":           listTenants,
		"POST /operator/visit":            visitTenant,
		"GET /operator/dead":              listDead,
		"GET /operator/dead/{id}":         showDead,
		"POST /operator/dead/{id}/resend": resendDead,
	})
	mux.Handle("GET "+operatorPrefix+"/{$}", http.RedirectHandler(operatorPrefix, http.StatusFound))
	mux.Handle("GET "+assetPrefix+"{name}", p.assets)
	return mux
}

func forOperator(r *http.Request) bool {
	return r.URL.Path == operatorPrefix || strings.HasPrefix(r.URL.Path, operatorPrefix+"/")
}

func (p *Portal) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	framers := "'none'"
	if len(p.cfg.FrameOrigins) > 0 && !forOperator(r) {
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
