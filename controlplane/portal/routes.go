package portal

import (
	"net/http"
	"strings"

	"hooklane/controlplane/service"
)

// tenantPages are those that a merchant sees, and an operator who acts for the tenant.
func tenantPages() map[string]page {
	return map[string]page{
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
		"GET /replays":                     listReplays,
		"GET /replays/{id}":                showReplay,
		"POST /replays/{id}/cancel":        cancelReplay,
		"GET /events":                      listEvents,
		"GET /events/{id}":                 showEvent,
		"GET /events/{id}/payload":         sendPayload,
		"POST /events/{id}/resend":         resendEvent,
		"POST /events/{id}/erase":          eraseEvent,
		"GET /event-types":                 listEventTypes,
		"GET /event-types/{id}":            showEventType,
		"POST /test":                       testEventType,
		"GET /asyncapi.json":               sendAsyncAPI,
		"GET /addresses":                   showAddresses,
		"POST /end-sessions":               endSessions,
	}
}

func operatorPages() map[string]page {
	return map[string]page{
		"GET ":                          showCluster,
		"GET /tenants":                  listTenants,
		"GET /events":                   searchEvents,
		"GET /dead":                     listDead,
		"POST /dead":                    dealWithDead,
		"GET /dead/{id}":                showDead,
		"POST /dead/{id}/resend":        resendDead,
		"POST /dead/{id}/dismiss":       dismissDead,
		"POST /dead/{id}/erase":         eraseDead,
		"GET /cancellations":            listCancellations,
		"POST /cancellations":           cancelEvents,
		"POST /cancellations/{id}/undo": undoCancellation,
		"GET /replays":                  listReplays,
		"GET /replays/{id}":             showReplay,
		"POST /replays/{id}/cancel":     cancelReplay,
		"GET /broadcasts":               listBroadcasts,
		"POST /broadcasts":              startBroadcast,
		"POST /broadcasts/{id}/cancel":  cancelBroadcast,
		"GET /keys":                     listKeys,
		"POST /keys":                    createKey,
		"POST /keys/{id}/revoke":        revokeKey,
	}
}

// routes has a mux for each kind of place, since a wildcard for the tenant would also match "operator".
func (p *Portal) routes() http.Handler {
	noPage := p.public(func(*visit) error { return errNoPage })
	newMux := func(base string, pages map[string]page) *http.ServeMux {
		mux := http.NewServeMux()
		for route, serve := range pages {
			mux.Handle(strings.Replace(route, " ", " "+base, 1), p.signedIn(serve))
		}
		mux.Handle("POST "+base+"/sign-out", p.public(signOut))
		mux.Handle("/", noPage)
		return mux
	}
	merchant := newMux(Prefix+"/{tenant}", tenantPages())
	acting := newMux(operatorPrefix+"/{tenant}", tenantPages())
	operator := newMux(operatorPrefix, operatorPages())
	operator.Handle("GET "+signInPage, p.public(showSignIn))
	operator.Handle("POST "+signInPage, p.public(signInOperator))
	operator.Handle("GET "+operatorPrefix+"/{$}", http.RedirectHandler(operatorPrefix, http.StatusFound))
	open := http.NewServeMux()
	open.Handle("GET "+Prefix+"/enter", p.public(enter))
	open.Handle("GET "+assetPrefix+"{name}", p.assets)
	open.Handle(Prefix+"/", p.handle(goToLatestTenant))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch at := placeOf(r); {
		case at.operator && at.tenant != "":
			acting.ServeHTTP(w, r)
		case at.operator:
			operator.ServeHTTP(w, r)
		case at.tenant != "":
			merchant.ServeHTTP(w, r)
		default:
			open.ServeHTTP(w, r)
		}
	})
}
