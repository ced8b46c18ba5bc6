package portal

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/internal/model"
)

// The largest form from each kind of visitor. The operator's may hold a dead record.
const (
	maxStrangersForm = 16 << 10
	maxTenantsForm   = 256 << 10 // the API's 64 KiB, however they are escaped
	maxOperatorsForm = 4 << 20
)

const (
	signInPage = operatorPrefix + "/sign-in"
	// clusterPageWait is how long the cluster's page waits for the database to judge its session.
	clusterPageWait = 2 * time.Second
)

// A page answers one request. The error that it returns is shown as a page of its own.
type page func(*visit) error

// visit is one request, and who makes it.
type visit struct {
	*Portal
	pass
	w http.ResponseWriter
	r *http.Request

	calls     context.Context // for the API
	formToken string          // empty unless someone is signed in
}

func (p *Portal) handle(serve page) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Portal: p, w: w, r: r, calls: r.Context()}
		if err := serve(v); err != nil {
			v.fail(err)
		}
	})
}

func (v *visit) readForm(maxBytes int64) bool {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxBytes)
	return v.r.ParseForm() == nil
}

// open admits anyone.
func (p *Portal) open(serve page) http.Handler {
	return p.handle(func(v *visit) error {
		if !v.readForm(maxStrangersForm) {
			return errBadForm
		}
		return serve(v)
	})
}

// signedIn admits a session, and of its forms only those that it was shown.
func (p *Portal) signedIn(serve page) http.Handler {
	return p.handle(func(v *visit) error {
		session, ok := v.session()
		err := error(errSignedOut)
		if ok {
			ctx, done, opened := p.cfg.API.OpenVisit(v.r.Context(), session.Session)
			if !opened {
				return errBusy
			}
			defer done()
			v.r = v.r.WithContext(ctx)
			err = v.checkSession(session)
		}
		as := sessionOf(v.r)
		switch {
		case errors.Is(err, errSignedOut) && as == asOperator:
			return v.redirect(signInPage)
		case errors.Is(err, errSignedOut):
			return err
		}
		v.pass, v.formToken = session, formTokenOf(v.cookie(as)) // even a page about an outage can sign out
		switch {
		case err != nil:
			return err
		case as == asOperator && !v.readForm(maxOperatorsForm), as == asSession && !v.readForm(maxTenantsForm):
			return errBadForm
		case v.r.Method == http.MethodPost && !v.hasToken(v.formToken):
			return errForged
		}
		v.calls = p.cfg.API.Visit(v.r.Context(), v.Session)
		return serve(v)
	})
}

// session returns the pass in the cookie of the request's part of the portal.
func (v *visit) session() (pass, bool) {
	as := sessionOf(v.r)
	return v.cfg.Passes.check(as, v.cookie(as))
}

// checkSession refuses a session that may have been signed out of. The exception is the
// cluster's page, which is needed most while the database is down, and changes nothing.
func (v *visit) checkSession(session pass) error {
	if v.r.URL.Path != operatorPrefix {
		return v.checkNotEnded(v.r.Context(), session.From, errSignedOut)
	}
	ctx, cancel := context.WithTimeout(v.r.Context(), clusterPageWait)
	defer cancel()
	if err := v.checkNotEnded(ctx, session.From, errSignedOut); !errors.Is(err, errUnavailable) {
		return err
	}
	return nil
}

func formTokenOf(cookie string) string {
	sum := sha256.Sum256([]byte(cookie))
	return hex.EncodeToString(sum[:16])
}

func (v *visit) hasToken(formToken string) bool {
	return subtle.ConstantTimeCompare([]byte(v.r.PostForm.Get("token")), []byte(formToken)) == 1
}

func sessionOf(r *http.Request) purpose {
	if forOperator(r) {
		return asOperator
	}
	return asSession
}

func (as purpose) cookieName() string { return "hooklane_" + string(as) }

// cookie returns "" if there is none.
func (v *visit) cookie(as purpose) string {
	c, err := v.r.Cookie(as.cookieName())
	if err != nil {
		return ""
	}
	return c.Value
}

func (v *visit) newCookie(as purpose, token string) *http.Cookie {
	c := &http.Cookie{
		Name: as.cookieName(), Value: token, Path: Prefix, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: v.r.TLS != nil || strings.HasPrefix(v.cfg.Passes.origin, "https:"),
	}
	if as == asOperator {
		c.Path = operatorPrefix
	} else if len(v.cfg.FrameOrigins) > 0 { // browsers keep no other kind for a frame of another site
		c.SameSite, c.Secure, c.Partitioned = http.SameSiteNoneMode, true, true
	}
	return c
}

func (v *visit) clearCookie(as purpose) {
	c := v.newCookie(as, "")
	c.MaxAge = -1
	http.SetCookie(v.w, c)
}

// begin starts a session, which does not outlast the sign-in that it comes from.
func (v *visit) begin(as purpose, who auth.Session, from signIn, at string) error {
	if err := v.noteSignIn(from); err != nil {
		return err
	}
	session := pass{Session: who, Until: min(v.sessionEnd(), from.Expires), From: from}
	http.SetCookie(v.w, v.newCookie(as, sealFor(v.cfg.Passes, as, session)))
	return v.redirect(at)
}

func (v *visit) sessionEnd() model.Millis { return model.MillisOf(time.Now()).Add(v.cfg.Session) }

// enter trades a link for a session, which takes the link out of the address bar.
func enter(v *visit) error {
	link, ok := v.cfg.Passes.check(asLink, v.field("token"))
	if !ok {
		return errStaleLink
	}
	if err := v.checkNotEnded(v.r.Context(), link.From, errEndedLink); err != nil {
		return err
	}
	link.From.Expires = link.Until.Add(v.cfg.Session) // a session may begin at the link's last moment
	return v.begin(asSession, link.Session, link.From, Prefix+"/")
}

func showSignIn(v *visit) error { return show(v, "sign_in", view[struct{}]{Title: "Sign in"}) }

// signInOperator lets the API judge the key, by a call that needs no database.
func signInOperator(v *visit) error {
	if _, err := v.call(http.MethodGet, "/v1/cluster", nil, http.Header{"Authorization": {"Bearer " + v.field("key")}}); err != nil {
		if r := refusalOf(err); r.status == http.StatusUnauthorized || r.status == http.StatusForbidden {
			err = &refusal{status: http.StatusForbidden, Message: "That is not the admin key."}
		}
		return show(v, "sign_in", view[struct{}]{Title: "Sign in", Problem: refusalOf(err)})
	}
	return v.begin(asOperator, auth.Session{Actor: "admin"}, signIn{ID: rand.Text(), Expires: v.sessionEnd()}, operatorPrefix)
}

// visitTenant shows the operator what a tenant sees, for as long as the operator stays signed in.
func visitTenant(v *visit) error {
	tenant, err := model.ParseTenant(v.field("tenant"))
	if err != nil {
		return errNoPage
	}
	at := Prefix + "/"
	if id := v.field("endpoint"); id != "" {
		at = endpointPage(id)
	}
	who := auth.Session{Tenant: tenant, Operator: true, Actor: "admin", Since: model.MillisOf(time.Now())}
	return v.begin(asSession, who, v.From, at)
}

func (v *visit) field(name string) string { return strings.TrimSpace(v.r.Form.Get(name)) }

func (v *visit) redirect(to string) error {
	http.Redirect(v.w, v.r, to, http.StatusSeeOther)
	return nil
}
