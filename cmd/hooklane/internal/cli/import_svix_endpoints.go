package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
	"hooklane/internal/model"
)

// keepHeader is the value that keeps a header as Hooklane has it.
const keepHeader = "********"

// svixEndpoint is an endpoint on its way into a row of an import.
type svixEndpoint struct {
	object  string // for messages
	path    string // under /api/v1, on both servers
	row     members
	leftOut []string
}

func (e *svixEndpoint) set(name string, value string) {
	e.row[name], _ = json.Marshal(value) // a string cannot fail
}

func (im *svixImporter) copyEndpoints(ctx context.Context, app gjson.Result, tenant string) error {
	path := id(app.Get("id").Str).under("/app") + "/endpoint"
	var batch []*svixEndpoint
	inSvix := map[string]bool{}
	for listed, err := range im.svix.Rows(ctx, path, nil) {
		if isOwnFault(err) { // it was deleted meanwhile
			im.leftOut("application "+nameOf(app), "its endpoints could not be listed: "+err.Error())
			return nil
		} else if err != nil {
			return err
		}
		inSvix[listed.Get("id").Str] = true
		e := newSvixEndpoint(listed, tenant)
		e.object, e.path = "endpoint "+nameOf(listed)+" of "+nameOf(app), id(listed.Get("id").Str).under(path)
		if err := im.complete(ctx, e); isOwnFault(err) {
			im.count(&im.report.Endpoints, e.object, err.Error())
		} else if err != nil {
			return err
		} else {
			batch = append(batch, e)
		}
	}
	for some := range slices.Chunk(batch, maxBatchBytes/maxRowBytes) {
		if err := im.send(ctx, some); err != nil {
			return err
		}
	}
	return im.disableDeleted(ctx, app, path, inSvix)
}

// disableDeleted stops the endpoints that an earlier import has copied, and that their owners have deleted in Svix since.
func (im *svixImporter) disableDeleted(ctx context.Context, app gjson.Result, path string, inSvix map[string]bool) error {
	return im.eachDeleted(ctx, path, model.SvixEndpointPrefix, inSvix, func(stored gjson.Result) error {
		if stored.Get("disabled").Bool() {
			return nil
		}
		if !im.dryRun {
			own := "/api/v1" + id(stored.Get("id").Str).under(path)
			if _, err := im.api.Call(ctx, http.MethodPatch, own, []byte(`{"disabled":true}`)); err != nil {
				return err
			}
		}
		object := "endpoint " + nameOf(stored) + " of " + nameOf(app)
		im.count(&im.report.Endpoints, object, "updated")
		im.mention(object, "Svix no longer has it, so it is disabled")
		return nil
	})
}

func newSvixEndpoint(listed gjson.Result, tenant string) *svixEndpoint {
	e := &svixEndpoint{row: pick(listed,
		"svix_id id", "external_id uid", "description", "events eventTypes filterTypes", "channels", "metadata",
		"rate_limit throttleRate rateLimit", "created_at createdAt")}
	address, login := model.CutLogin(listed.Get("url").Str)
	e.set("tenant", tenant)
	e.set("url", address)
	if login.Type != "" {
		e.row["auth"], _ = json.Marshal(map[string]string{"type": "basic", "username": login.Username, "password": login.Password})
	}
	e.set("status", string(model.StatusEnabled))
	if listed.Get("disabled").Bool() {
		e.set("status", string(model.StatusDisabled))
	}
	return e
}

// complete adds what takes further calls.
func (im *svixImporter) complete(ctx context.Context, e *svixEndpoint) error {
	secret, err := im.svix.Get(ctx, e.path+"/secret")
	if err != nil {
		return err
	}
	if key := secret.Get("key").Str; model.IsPublicKey(key) {
		e.set("signature", string(model.SchemeEd25519))
		e.leftOut = append(e.leftOut, "Svix does not give out its private key, so it has a new one: give the receiver the new public key")
	} else if key == "" {
		return errors.New("Svix gave no secret for " + e.object)
	} else {
		e.set("secret", key)
	}
	if err := im.addHeaders(ctx, e); err != nil {
		return err
	}
	return im.noteExtras(ctx, e)
}

// addHeaders keeps the headers whose values Svix hides, if someone has set them in Hooklane since.
func (im *svixImporter) addHeaders(ctx context.Context, e *svixEndpoint) error {
	found, err := im.svix.Get(ctx, e.path+"/headers")
	if err != nil {
		return err
	}
	headers := map[string]string{}
	for name, value := range found.Get("headers").ForEach {
		headers[name.Str] = value.Str
	}
	var have []gjson.Result
	hidden := found.Get("sensitive").Array()
	if len(hidden) > 0 {
		stored, err := im.api.Get(ctx, "/api/v1"+e.path+"/headers")
		if err != nil && client.StatusOf(err) != http.StatusNotFound {
			return err
		}
		have = append(stored.Get("sensitive").Array(), stored.Get("headers.@keys").Array()...)
	}
	for _, name := range hidden {
		if slices.ContainsFunc(have, func(other gjson.Result) bool { return strings.EqualFold(other.Str, name.Str) }) {
			headers[name.Str] = keepHeader
		} else {
			e.leftOut = append(e.leftOut, "Svix hides the value of its header "+name.Str+": set that again")
		}
	}
	e.row["headers"], _ = json.Marshal(headers) // of strings
	return nil
}

// svixExtras are the settings that only Svix's hosted service has, by their paths.
var svixExtras = []struct{ path, advice string }{
	{"/transformation", "its transformation is JavaScript, which Hooklane does not run, so it starts paused: " +
		"give it a template or a filter, and resume it"},
	{"/oauth-config", "its OAuth settings are not copied: set its auth"},
	{"/mtls-config", "its client certificate is not copied: set its auth"},
	{"/ca", "its CA certificate is not copied: set its ca_certificate"},
}

func (im *svixImporter) noteExtras(ctx context.Context, e *svixEndpoint) error {
	for _, extra := range svixExtras {
		if _, absent := im.absent.Load(extra.path); absent {
			continue
		}
		found, err := im.svix.Get(ctx, e.path+extra.path)
		switch status := client.StatusOf(err); {
		case errors.Is(err, client.ErrNoRoute) || status == http.StatusForbidden: // the plan lacks it
			im.absent.Store(extra.path, true)
		case status == http.StatusNotFound:
		case err != nil:
			return err
		case isInUse(found):
			e.leftOut = append(e.leftOut, extra.advice)
			if extra.path == "/transformation" {
				err = im.holdBack(ctx, e)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// isInUse goes by an extra's switch or, without one, by whether it has any setting.
func isInUse(extra gjson.Result) bool {
	if enabled := extra.Get("enabled"); enabled.Exists() {
		return enabled.Bool()
	}
	return slices.ContainsFunc(extra.Get("@values").Array(), func(v gjson.Result) bool {
		return v.Type != gjson.Null && v.Type != gjson.False && v.String() != ""
	})
}

// holdBack keeps an endpoint from being sent what its transformation would have changed or dropped.
// One that Hooklane has already keeps its status, since someone may have seen to it.
func (im *svixImporter) holdBack(ctx context.Context, e *svixEndpoint) error {
	if gjson.ParseBytes(e.row["status"]).Str == string(model.StatusDisabled) {
		return nil
	}
	e.set("status", string(model.StatusPaused))
	stored, err := im.api.Get(ctx, "/api/v1"+e.path)
	if err == nil && !stored.Get("disabled").Bool() {
		delete(e.row, "status")
	}
	if client.StatusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}

func (im *svixImporter) send(ctx context.Context, endpoints []*svixEndpoint) error {
	rows := make([]string, len(endpoints))
	for i, e := range endpoints {
		rows[i] = string(e.row.encode())
	}
	results, err := importRows(ctx, im.api, rows, im.dryRun)
	if err != nil {
		return fmt.Errorf("%s: %w", endpoints[0].object, err)
	}
	for i, e := range endpoints {
		if message := results[i].Get("message").Str; message != "" {
			im.count(&im.report.Endpoints, e.object, message)
			continue
		}
		im.count(&im.report.Endpoints, e.object, results[i].Get("result").Str)
		for _, what := range e.leftOut {
			im.leftOut(e.object, what)
		}
	}
	return nil
}
