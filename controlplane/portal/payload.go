package portal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"hooklane/controlplane/service"
	"hooklane/internal/jsonscan"
)

const (
	maxIndentedBytes = 64 << 10
	maxShownBytes    = 2 * maxIndentedBytes
	// Indenting multiplies the size by the depth, and the events of an external topic may be 10,000 deep.
	maxIndentedDepth = 32
)

// readable returns what a page shows of a payload. It changes only the space
// between the tokens of JSON, so numbers and escapes show as they were sent.
func readable(payload []byte) string {
	var indented bytes.Buffer
	small := len(payload) <= maxIndentedBytes && !jsonscan.NestsDeeper(payload, maxIndentedDepth)
	if small && json.Indent(&indented, payload, "", "  ") == nil {
		payload = indented.Bytes()
	}
	if len(payload) > maxShownBytes {
		return validText(string(payload[:maxShownBytes])) + "\n… the rest is in the download"
	}
	return validText(string(payload))
}

func validText(text string) string { return strings.ToValidUTF8(text, "\ufffd") }

// sendPayload answers with the exact bytes as a download, or with what a page shows of them.
func sendPayload(v *visit) error {
	body, err := v.chosenPayload()
	if err != nil || body == nil {
		return cmp.Or[error](err, errNoPage)
	}
	if v.r.Form.Has("readable") {
		body = []byte(readable(body))
	}
	v.download("payload.txt", body)
	return nil
}

// chosenPayload returns the event as an attempt sent it, in the payload format that an
// endpoint has now, or as it was published. It returns nil if there is no such payload.
func (v *visit) chosenPayload() ([]byte, error) {
	if attempt := v.field("attempt"); attempt != "" {
		sent, err := v.service.History.AttemptBody(v.ctx, v.caller, v.id(), attempt)
		return append(sent.Base64, sent.Body...), err
	}
	if endpoint := v.field("endpoint"); endpoint != "" {
		options := service.DryRunOptions{EventID: v.id(), Endpoint: endpoint, Filter: service.Null[string]()}
		rendered, err := v.service.Events.DryRun(v.ctx, v.caller, options)
		return append(rendered.Base64, rendered.Body...), err
	}
	stored, err := v.service.Events.Get(v.ctx, v.caller, v.id())
	return stored.Body, err
}

func (v *visit) download(name string, content []byte) {
	v.w.Header().Set("Content-Type", "application/octet-stream")
	v.w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
	_, _ = v.w.Write(content) // fails only if the visitor has gone
}
