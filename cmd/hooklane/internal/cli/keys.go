package cli

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"

	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
)

const operatorKeysPath = "/v1/operator_keys"

// Keys holds the commands about operator keys.
type Keys struct {
	Create createKey `cmd:"" help:"Make a key with a role, and print it."`
	List   listKeys  `cmd:"" help:"List keys, newest first."`
	Revoke revokeKey `cmd:"" help:"End a key, and its sessions in the operator's view."`
}

type createKey struct {
	Name         string          `arg:"" help:"Who holds it. The audit log shows this."`
	KeyRole      string          `arg:"" name:"role" help:"admin, backend, publisher, support or viewer."`
	TenantPrefix *string         `placeholder:"TEXT" help:"It sees only the tenants whose ids start with this."`
	Expires      *futureTimeFlag `placeholder:"TIME" help:"When it stops working: a time, or how long from now, such as 90d."`
	Flags
}

func (k *createKey) Run(ctx context.Context, c *Console, api *client.Client) error {
	body, _ := json.Marshal(struct { // of strings and a time
		Name         string          `json:"name"`
		Role         string          `json:"role"`
		TenantPrefix *string         `json:"tenant_prefix"`
		Expires      *futureTimeFlag `json:"expires_at"`
	}{k.Name, k.KeyRole, k.TenantPrefix, k.Expires})
	made, err := api.Call(ctx, http.MethodPost, operatorKeysPath, body)
	if err != nil {
		return err
	}
	c.note("This is %s, with the role %s. It is not shown again.", made.Get("id"), made.Get("role"))
	return c.result(k.JSON, made, "%s", made.Get("key"))
}

type listKeys struct{ Flags }

func (l *listKeys) Run(ctx context.Context, c *Console, api *client.Client) error {
	keys, err := api.Get(ctx, operatorKeysPath)
	if err != nil {
		return err
	}
	return c.table(l.JSON, "operator keys", rowsOf(keys.Get("data")),
		column{"ID", "id"}, column{"NAME", "name"}, column{"ROLE", "role"}, column{"TENANT PREFIX", "tenant_prefix"},
		column{"CREATED", "created_at"}, column{"EXPIRES", "expires_at"}, column{"EXPIRED", "expired"})
}

type revokeKey struct {
	ID id `arg:"" help:"The key's id, as the list shows it."`
	Flags
}

func (r *revokeKey) Run(ctx context.Context, c *Console, api *client.Client) error {
	if _, err := api.Call(ctx, http.MethodDelete, r.ID.under(operatorKeysPath), nil); err != nil {
		return err
	}
	return c.status(r.JSON, r.ID, "revoked")
}

// Sessions holds the commands about portal sessions.
type Sessions struct {
	End endSessions `cmd:"" help:"Sign merchants out of the portal, and void the links that they have."`
}

type endSessions struct {
	User       *id  `placeholder:"NAME" help:"Only those of this user of the tenant."`
	AllTenants bool `help:"Those of every tenant, in place of --tenant."`
	TenantFlags
}

func (e *endSessions) Run(ctx context.Context, c *Console, api *client.Client) error {
	path := "/v1/portal_sessions"
	switch {
	case e.AllTenants == (api.Tenant != ""):
		return errors.New("give either --tenant or --all-tenants")
	case e.User != nil && e.AllTenants:
		return errors.New("--user needs --tenant")
	case e.User != nil:
		path = id(api.Tenant).under("/v1/tenants") + "/portal_sessions?user=" + url.QueryEscape(string(*e.User))
	}
	if _, err := api.Call(ctx, http.MethodDelete, path, nil); err != nil {
		return err
	}
	return c.result(e.JSON, gjson.Parse(`{"status":"ended"}`), "the sessions and links are ended")
}
