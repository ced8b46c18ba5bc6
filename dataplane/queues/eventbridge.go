package queues

import (
	"bytes"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"hooklane/dataplane/sign"
	"hooklane/internal/jsonscan"
	"hooklane/internal/model"
)

// maxEntryBytes counts an entry's source, detail type and detail.
const maxEntryBytes = 1<<20 - 1

var putEvents = awsAction{"AWSEvents.PutEvents", "application/x-amz-json-1.1", eventBridgeVerdicts}

// eventBridgeVerdicts reads the response's entries, which are in the order of the request's.
func eventBridgeVerdicts(response gjson.Result, messages []*message) error {
	entries := response.Get("Entries").Array()
	if len(entries) != len(messages) {
		return errMalformed
	}
	var failed int64
	for i, entry := range entries {
		code, id := entry.Get("ErrorCode").Str, entry.Get("EventId").Str
		switch {
		case code != "":
			status := http.StatusBadRequest
			if strings.HasPrefix(code, "Internal") {
				status = http.StatusInternalServerError
			}
			messages[i].verdict = new(awsRefusal(status, code, code+": "+entry.Get("ErrorMessage").Str))
			failed++
		case id == "":
			return errMalformed
		default:
			messages[i].verdict = new(accepted("EventId " + id))
		}
	}
	if response.Get("FailedEntryCount").Int() > failed { // and nothing says which
		return errMalformed
	}
	return nil
}

// eventBridge sends no headers, since an entry has no place for them.
type eventBridge struct {
	awsService
	bus, source string
}

type busEntry struct{ EventBusName, Source, DetailType, Detail string }

func (e eventBridge) prepare(m *message, _ *sign.Signer) model.Result {
	if size := len(e.source) + len(m.EventType) + len(m.Body); size > maxEntryBytes {
		return tooLarge("EventBridge", size, maxEntryBytes)
	}
	if !utf8.Valid(m.Body) || !jsonscan.Valid(string(m.Body)) || bytes.TrimSpace(m.Body)[0] != '{' {
		return unfit("the body is not a JSON object, and EventBridge takes nothing else", "")
	}
	return model.Result{}
}

func (e eventBridge) put(b *batch) {
	var entries []busEntry
	for _, m := range b.messages {
		entries = append(entries, busEntry{e.bus, e.source, m.EventType, string(m.Body)})
	}
	b.finish(e.call(b, putEvents, map[string][]busEntry{"Entries": entries}))
}
