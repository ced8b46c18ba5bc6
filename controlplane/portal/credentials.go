package portal

import (
	"cmp"

	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// credential is a form's field for a part of an endpoint's auth, or of a queue's credentials.
type credential struct {
	Name, Label             string
	Hidden, Optional, Lines bool
}

func usernameAndPassword() []credential {
	return []credential{{Name: "username", Label: "Username"}, {Name: "password", Label: "Password", Hidden: true}}
}

// AuthFields returns the fields in which a merchant gives the endpoint's auth again, as a new server needs.
func (f settingsForm) AuthFields() (fields []credential) {
	a := valueOf(f.Endpoint.Auth)
	switch a.Type {
	case model.AuthBasic:
		fields = usernameAndPassword()
	case model.AuthOAuth2:
		fields = []credential{{Name: "client_secret", Label: "OAuth client secret", Hidden: true}}
	}
	if a.Certificate != "" {
		fields = append(fields, credential{Name: "client_key", Label: "The client certificate's private key", Lines: true})
	}
	return fields
}

// authChange returns what the form makes of an endpoint's auth. The stored auth is shown without its secrets.
func (v *visit) authChange(stored service.Endpoint) (unchanged service.Optional[service.Auth], _ error) {
	username := v.exactField("username")
	a := valueOf(stored.Auth) // a change replaces the auth whole
	a.Username = cmp.Or(username, a.Username)
	a.Password = v.exactField("password")
	a.ClientSecret = v.exactField("client_secret")
	a.Key = v.exactField("client_key")

	typed := username+a.Password+a.ClientSecret+a.Key != ""
	remove := v.field("remove_auth") != ""
	switch {
	case remove && typed:
		return unchanged, badField("auth", "Either type the credentials again or remove them, not both.")
	case remove:
		return service.Null[service.Auth](), nil
	case typed && a.Password == "" && stored.HasPassword:
		return unchanged, badField("auth.password", "Type the password again too. To have no password, remove the credentials.")
	case typed:
		return service.Set(a), nil
	}
	return unchanged, nil
}

// QueueFields returns no fields for an endpoint with a URL, or for a queue that takes no credentials.
func (f settingsForm) QueueFields() []credential {
	d := valueOf(f.Endpoint.Destination)
	switch {
	case d.Type == model.DestinationKafka && f.Endpoint.ID == "":
		return []credential{
			{Name: "username", Label: "Username", Optional: true}, {Name: "password", Label: "Password", Hidden: true, Optional: true},
		}
	case d.Type == model.DestinationKafka && d.SASL != "":
		return usernameAndPassword()
	case d.Type == model.DestinationSQS, d.Type == model.DestinationEventBridge:
		return []credential{
			{Name: "access_key_id", Label: "Access key id"},
			{Name: "secret_access_key", Label: "Secret access key", Hidden: true},
			{Name: "session_token", Label: "Session token", Hidden: true, Optional: true},
		}
	case d.Type == model.DestinationPubSub:
		return []credential{{Name: "service_account_key", Label: "The JSON file of a service account's key", Lines: true}}
	}
	return nil
}

// replaceCredentials sends the rest of the destination back with the credentials, since a change replaces it whole.
func replaceCredentials(v *visit) error {
	e, err := v.endpoint()
	if err != nil {
		return err
	}
	form := settingsForm{Endpoint: e, Fields: settingsOf(e)}
	if form.QueueFields() == nil {
		return errNoPage
	}
	destination := *e.Destination
	destination.Credentials = v.typedCredentials()
	change := service.EndpointChange{Destination: service.Set(destination)}
	if _, err := v.service.Endpoints.Update(v.ctx, v.caller, e.ID, change); err != nil {
		return v.showForm(form, err)
	}
	return v.redirect(v.page("endpoints", e.ID) + "?done=credentials")
}

func (v *visit) typedCredentials() *service.Credentials {
	return &service.Credentials{
		Username:          v.exactField("username"),
		Password:          v.exactField("password"),
		AccessKeyID:       v.exactField("access_key_id"),
		SecretAccessKey:   v.exactField("secret_access_key"),
		SessionToken:      v.exactField("session_token"),
		ServiceAccountKey: service.KeyFile(v.exactField("service_account_key")),
	}
}
