package service

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/controlplane/registry"
	"hooklane/internal/contract"
	"hooklane/internal/event"
	"hooklane/internal/model"
)

// fillPing gives a ping or a test its body. A type of the catalog comes as a real event would, with its
// example, but past the filter. The others say only which endpoint they are for.
func fillPing(d *model.Delivery, to *registry.Endpoint, t *contract.Type, maxBytes int) error {
	form := *cmp.Or(to.Form, new(model.Form))
	form.Filter = ""
	body := fmt.Appendf(nil, `{"id":"%s","type":%s,"created_at":"%s","data":`,
		d.EventID, gjson.AppendJSONString(nil, d.EventType), d.Made.Time().Format(time.RFC3339Nano))
	version, example, found := t.Example(to.ID, form.Version)
	if !found {
		d.Body = fmt.Appendf(body, `{"endpoint_id":"%s"}}`, to.ID)
		return nil
	}
	body = fmt.Appendf(body, `%s,"api_version":"%s"}`, example, version)
	if contract.NewEvent(t, event.Content{Envelope: body}, maxBytes).Fill(d, contract.NewForm(&form)); d.Fault != "" {
		return refuse(http.StatusConflict, string(model.ReasonRender), "the catalog's example cannot be sent: "+d.Message)
	}
	return nil
}
