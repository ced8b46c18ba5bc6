package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"hooklane/cmd/hooklane/internal/linger"
	"hooklane/controlplane/api"
	"hooklane/controlplane/auth"
	"hooklane/controlplane/frontend"
	"hooklane/controlplane/portal"
	"hooklane/controlplane/rpc"
	"hooklane/controlplane/service"
	"hooklane/controlplane/svix"
	"hooklane/internal/connlimit"
	"hooklane/internal/model"
)

type apiFlags struct {
	certFlags
	portalFlags `group:"Portal"`

	JWTSecret      string `name:"jwt-secret" placeholder:"TEXT" help:"Accept JWTs that are signed with this secret, of at least 32 bytes."`
	JWTKeysURL     string `name:"jwt-jwks-url" placeholder:"URL" help:"Accept JWTs that are signed with a key at this URL."`
	JWTIssuer      string `name:"jwt-issuer" placeholder:"ISS" help:"Refuse JWTs with another iss."`
	JWTAudience    string `name:"jwt-audience" placeholder:"AUD" help:"Refuse JWTs without this aud. Set it if the issuer signs for other services too."`
	JWTTenantClaim string `name:"jwt-tenant-claim" default:"tenant" help:"The claim that names the tenant: its name, or a path with dots."`
	JWTScopeClaim  string `name:"jwt-scope-claim" default:"scope" help:"The claim that lists the scopes, as an array or separated by spaces."`

	CallsPerMinute     uint32 `default:"1000" help:"Management calls that a tenant's credentials may make at one replica. 0 is no limit, here and in the next two."`
	PublishesPerMinute uint32 `default:"5000" help:"Events that they may publish."`
	PingsPerMinute     uint32 `default:"10" help:"Pings and tests that they may cause."`
	RateBurst          uint32 `default:"100" help:"How many of each may come at once."`

	KeepAudit model.Duration `default:"365d" help:"How long the audit log is kept. 0 keeps it for ever."`
}

func (f *apiFlags) check(demo bool) error {
	switch {
	case f.TLSCert != "" && demo:
		return errors.New("--demo cannot be used with --tls-cert")
	case f.JWTSecret != "" && len(f.JWTSecret) < auth.MinJWTSecretBytes:
		return fmt.Errorf("--jwt-secret must have at least %d bytes; make one with `openssl rand -hex 32`", auth.MinJWTSecretBytes)
	case f.JWTKeysURL != "" && !isPrivateURL(f.JWTKeysURL):
		return errors.New("--jwt-jwks-url must start with https://, or with http:// on loopback")
	case f.RateBurst == 0:
		return errors.New("--rate-burst must be at least 1")
	}
	return cmp.Or(f.certFlags.check(), f.portalFlags.check())
}

// isPrivateURL reports whether nobody else can read or change what goes to a URL.
func isPrivateURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return false
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (addr.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost"))
}

func (p *process) listenForAPI() (net.Listener, error) {
	config, err := p.flags.API.serverTLS(p.log)
	if err != nil {
		return nil, err
	}
	if config != nil {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	listener, err := listenOn(p.flags.Listen, nil)
	if err != nil {
		return nil, err
	}
	listener = connlimit.Listen(listener, p.descriptors.api, p.metrics, "api")
	return withTLS(linger.Listen(listener, linger.DefaultLimits(), p.metrics), config), nil
}

// openAPI opens the service, and the front ends that share the API's listener.
func (r *roles) openAPI(ctx context.Context) (err error) {
	f := &r.flags.API
	adminKeys, err := loadAdminKeys(r.flags.AdminKey, r.dir, r.log)
	if err != nil {
		return err
	}
	r.adminKey = adminKeys[0]
	authenticator, err := auth.New(auth.Config{
		AdminKeys: adminKeys, Registry: r.registry, Logger: r.log,
		JWT: auth.JWT{
			Secret: f.JWTSecret, KeysURL: f.JWTKeysURL, Issuer: f.JWTIssuer, Audience: f.JWTAudience,
			TenantClaim: f.JWTTenantClaim, ScopeClaim: f.JWTScopeClaim,
		},
	})
	if err != nil {
		return err
	}
	passes := portal.NewTokens(r.sealer, f.PublicURL)
	svc, err := r.openService(ctx, passes.Link)
	if err != nil {
		return err
	}
	shared := frontend.New(frontend.Config{
		Service: svc, Auth: authenticator, MemoryBytes: r.memory.requests(), Metrics: r.metrics,
	})
	rest, err := api.New(shared, version())
	if err != nil {
		return err
	}
	pages, err := r.openPortal(shared, passes)
	if err != nil {
		return err
	}
	handler := byPath(rest, svix.New(shared, pages), pages)
	r.servers = append(r.servers, func(ctx context.Context) error {
		calls := rpc.New(shared)
		defer context.AfterFunc(ctx, calls.Drain)()
		return serveHTTP(ctx, r.api, shared.Watch(calls.Before(handler)), r.log)
	})
	return nil
}

// byPath gives each request to its front end. An http.ServeMux would also clean the path, and redirect.
func byPath(rest, svixAPI, pages http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case svix.Serves(path):
			svixAPI.ServeHTTP(w, r)
		case strings.HasPrefix(path+"/", portal.Prefix+"/"):
			pages.ServeHTTP(w, r)
		default:
			rest.ServeHTTP(w, r)
		}
	})
}

func (r *roles) openService(ctx context.Context, portalLink service.LinkMaker) (*service.Service, error) {
	f := r.flags
	guard, err := f.Egress.guard()
	if err != nil {
		return nil, err
	}
	replays := r.newReplays() // with no history, it still resends dead letters
	if r.history != nil {
		r.workers = append(r.workers, replays.Run)
	}
	svc, err := service.New(ctx, service.Config{
		Registry: r.registry, Store: r.registry.Store(), History: r.history, Replays: replays,
		Stream: r.stream, Names: r.names, PortalLink: portalLink, Platform: f.API.PortalName,
		OperatorTenant: f.Notices.OperatorTenant,
		Guard:          guard, EgressIPs: f.Egress.publicIPs(), AllowHTTP: f.Egress.AllowHTTP,
		Limits: service.Limits{
			Calls: int(f.API.CallsPerMinute), Publishes: int(f.API.PublishesPerMinute),
			Pings: int(f.API.PingsPerMinute), Burst: int(f.API.RateBurst),
		},
		MaxCalls:       r.descriptors.api / 2, // so that even with their reserve, calls cannot hold all the connections
		MaxEventBytes:  int(f.MaxEventBytes),
		DefaultCeiling: func() int { return r.nodes().MaxConcurrency },
		CarryTraces:    f.Monitoring.tracing(), Metrics: r.metrics, Logger: r.log,
	})
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, svc.Close)
	r.workers = append(r.workers, svc.Run)
	return svc, nil
}
