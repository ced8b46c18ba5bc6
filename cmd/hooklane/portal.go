package main

import (
	"fmt"
	"mime"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"hooklane/controlplane/frontend"
	"hooklane/controlplane/portal"
	"hooklane/internal/model"
)

const maxLogoBytes = 1 << 20

type portalFlags struct {
	PublicURL         string         `name:"public-url" placeholder:"ORIGIN" help:"Where browsers reach the API's port, such as https://hooks.example. By default a portal link leads to where it was asked for."`
	PortalName        string         `default:"Hooklane" help:"The platform's name, as the portal shows it."`
	PortalColor       string         `default:"4f46e5" help:"The platform's colour, in hexadecimal."`
	PortalLogo        string         `placeholder:"FILE" help:"The platform's logo: SVG, PNG, JPEG or WebP, up to 1MiB."`
	PortalFrameOrigin []string       `placeholder:"ORIGIN" help:"A site that may show the portal in a frame, such as https://app.example or https://*.example. Repeatable."`
	PortalSession     model.Duration `default:"2h" help:"How long a sign-in to the portal lasts."`
}

// check also normalizes the values.
func (f *portalFlags) check() (err error) {
	if f.PublicURL != "" {
		if f.PublicURL, err = portal.ParseOrigin(strings.ReplaceAll(f.PublicURL, "*", "?")); err != nil { // it names one site
			return fmt.Errorf("--public-url %w", err)
		}
	}
	for i, text := range f.PortalFrameOrigin {
		if f.PortalFrameOrigin[i], err = portal.ParseOrigin(text); err != nil {
			return fmt.Errorf("--portal-frame-origin %q %w", text, err)
		}
	}
	if f.PortalColor, err = portal.ParseColor(f.PortalColor); err != nil {
		return fmt.Errorf("--portal-color %w", err)
	}
	if f.PortalSession < model.Duration(time.Second) {
		return fmt.Errorf("--portal-session must be at least 1s, not %v", f.PortalSession)
	}
	return nil
}

func (f *portalFlags) brand() (b portal.Brand, err error) {
	b = portal.Brand{Name: f.PortalName, Color: f.PortalColor}
	if f.PortalLogo == "" {
		return b, nil
	}
	b.LogoType = mime.TypeByExtension(filepath.Ext(f.PortalLogo))
	b.Logo, err = os.ReadFile(kong.ExpandPath(f.PortalLogo))
	switch {
	case err != nil:
		return b, fmt.Errorf("--portal-logo: %w", err)
	case !strings.HasPrefix(b.LogoType, "image/") || len(b.Logo) > maxLogoBytes:
		return b, fmt.Errorf("--portal-logo must end in .svg, .png, .jpg or .webp and have at most 1MiB, unlike %s", f.PortalLogo)
	}
	return b, nil
}

func (r *roles) openPortal(shared *frontend.Shared, tokens *portal.Tokens) (*portal.Portal, error) {
	f := &r.flags.API.portalFlags
	brand, err := f.brand()
	if err != nil {
		return nil, err
	}
	return portal.New(portal.Config{
		Shared: shared, Tokens: tokens, SignOuts: r.registry.Store().SignOuts, Brand: brand,
		FrameOrigins: f.PortalFrameOrigin, Session: time.Duration(f.PortalSession), Logger: r.log,
	})
}
