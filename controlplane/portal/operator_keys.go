package portal

import (
	"cmp"

	"hooklane/controlplane/service"
)

// keyList is the data of the page that lists operator keys, and has the form for a new one.
type keyList struct {
	Keys   []service.OperatorKey
	Listed bool              // false if the list could not be read
	Form   map[string]string // as typed
	Made   string            // the key that was just made
}

func listKeys(v *visit) error { return v.showKeys("", nil) }

func (v *visit) showKeys(made string, refused error) error {
	found, err := v.service.OperatorKeys.List(v.ctx, v.caller)
	list := keyList{Keys: found.Data, Listed: err == nil, Made: made}
	if refused != nil {
		list.Form = v.fields("name", "role", "tenant_prefix")
		_, list.Form["expires_at"] = v.timeField("expires_at")
	}
	return show(v, "keys", view[keyList]{
		Title: "Keys", Section: "keys", Address: v.ifSent(operatorPrefix + "/keys"),
		Problem: v.problemOf(cmp.Or(refused, err)), Data: list,
	})
}

func createKey(v *visit) error {
	expires, _ := v.timeField("expires_at")
	made, err := v.service.OperatorKeys.Create(v.ctx, v.caller, service.OperatorKeyOptions{
		Name: v.field("name"), Role: v.field("role"), TenantPrefix: ifTyped(v.field("tenant_prefix")), ExpiresAt: instant(expires),
	})
	return v.showKeys(made.Key, err)
}

func revokeKey(v *visit) error {
	if err := v.service.OperatorKeys.Revoke(v.ctx, v.caller, v.id()); err != nil {
		return v.showKeys("", err)
	}
	return v.redirect(operatorPrefix + "/keys?done=revoked")
}
