package service

import (
	"slices"
	"strings"

	"hooklane/internal/model"
	"hooklane/resolver"
)

// checkNewOrigin keeps stored credentials from reaching a server that they were not given for.
// Otherwise whoever may change an endpoint could have them sent to a server of their own, and
// read them there. A destination's own credentials are checked by applyCredentials.
func checkNewOrigin(c *EndpointChange, old, now *model.Target) error {
	known := originsOf(old)
	if !slices.ContainsFunc(originsOf(now), func(o resolver.URL) bool { return !slices.Contains(known, o) }) {
		return nil
	}
	var kept []string
	if old.Auth != (model.Auth{}) && !c.Auth.Given { // a given auth replaces the old auth whole
		kept = append(kept, "auth")
	}
	if len(old.Headers) > 0 && (!c.Headers.Given || keepsStoredValue(c.Headers.Value)) {
		kept = append(kept, "headers")
	}
	if len(kept) == 0 {
		return nil
	}
	message := strings.Join(kept, " and ") +
		" must be given again, or set to null, in a change to another scheme, host or port: " +
		"stored credentials are not sent to a new server"
	if slices.Contains(kept, "headers") {
		message += ", so " + HeaderMask + " keeps no value"
	}
	return NewError(KindInvalid, CodeCredentialsRequired, message).at(kept[0])
}

// originsOf returns the scheme, host and port of each server that a target names.
func originsOf(t *model.Target) (origins []resolver.URL) {
	urls := []string{t.URL}
	if t.Destination != nil {
		urls = t.Destination.Servers()
	}
	for _, text := range urls {
		if u, err := resolver.ParseURL(text, true); err == nil { // a new endpoint has none yet
			u.Target = ""
			origins = append(origins, u)
		}
	}
	return origins
}

func keepsStoredValue(headers map[string]string) bool {
	for _, value := range headers {
		if trimHeaderValue(value) == HeaderMask {
			return true
		}
	}
	return false
}
