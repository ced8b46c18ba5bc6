package queues

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
)

// maxEntryBytes counts an entry's source, detail type and detail.
const maxEntryBytes = 1<<20 - 1

var putEvents = awsAction{"AWSEvents.PutEvents", "application/x-amz-json-1.1", eventBridgeReceipt}

// eventBridgeReceipt looks at the entry, since PutEvents answers 200 even if its entries failed.
func eventBridgeReceipt(response gjson.Result) (model.Result, error) {
	entry := response.Get("Entries.0")
	code, id := entry.Get("ErrorCode").Str, entry.Get("EventId").Str
	switch {
	case code != "" || response.Get("FailedEntryCount").Int() > 0:
		status := http.StatusBadRequest
		if code == "" || strings.HasPrefix(code, "Internal") {
			status = http.StatusInternalServerError
		}
		return awsRefusal(status, code, code+": "+entry.Get("ErrorMessage").Str), nil
	case id == "":
		return model.Result{}, errMalformed
	}
	return accepted("EventId " + id), nil
}

// eventBridge sends no headers, since an entry has no place for them.
type eventBridge struct {
	awsService
	bus, source string
}

type busEntry struct{ EventBusName, Source, DetailType, Detail string }

func (b eventBridge) put(a *queueAttempt) model.Result {
	if size := len(b.source) + len(a.EventType) + len(a.Body); size > maxEntryBytes {
		return tooLarge("EventBridge", size, maxEntryBytes)
	}
	if !utf8.Valid(a.Body) || !json.Valid(a.Body) || bytes.TrimSpace(a.Body)[0] != '{' {
		return unfit("the body is not a JSON object, and EventBridge takes nothing else", "")
	}
	return b.call(a, putEvents, map[string][]busEntry{"Entries": {{b.bus, b.source, a.EventType, string(a.Body)}}})
}
