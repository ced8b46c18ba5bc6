package api

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// oversizedSettings returns fields that fit a request, but not a record, where each < takes six bytes.
func oversizedSettings() string {
	var events, fields []string
	for i := range 256 {
		events = append(events, fmt.Sprintf(`"%03d%s"`, i, strings.Repeat("<", 125)))
	}
	for i := range 100 {
		fields = append(fields, fmt.Sprintf(`"data.%03d%s"`, i, strings.Repeat("<", 245)))
	}
	return `"events":[` + strings.Join(events, ",") + `],"fields":[` + strings.Join(fields, ",") + `]`
}

func TestSettingsThatNodesCannotBeSentAreRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	id, path := f.create("")
	const url = `"url":"https://hooks.example/in",`
	f.call("POST", endpointsPath, `{`+url+oversizedSettings()+`}`).fails(400, "settings_too_large", "", "events")
	if len(f.pings) > 0 {
		t.Error("a create that was bound to fail sent a ping")
	}
	f.call("PATCH", path, `{`+oversizedSettings()+`}`).fails(400, "settings_too_large", "", "events")
	f.call("POST", path+"/disable", "").is(200)
	f.call("PATCH", path, `{`+oversizedSettings()+`}`).fails(400, "settings_too_large", "", "events")
	f.call("GET", endpointsPath, "").is(200, "data.#.events", `[["*"]]`)

	rows := []string{
		strconv.Quote(`{"external_id":"a",` + url + oversizedSettings() + `}`),
		strconv.Quote(`{` + url + `"external_id":"b"}`),
		strconv.Quote(`{"id":"` + id + `",` + oversizedSettings() + `}`),
	}
	f.call("POST", "/v1/endpoint_import", `{"rows":[`+strings.Join(rows, ",")+`]}`).
		is(200, "rows.#.result", `["failed","created","failed"]`)
	f.call("GET", endpointsPath, "").is(200, "data.#.events", `[["*"],["*"]]`)
}
