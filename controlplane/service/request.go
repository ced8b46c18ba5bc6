package service

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"hooklane/internal/model"
)

// SentRequest is how an attempt was addressed. The history stores only what differs between
// attempts, so this is made from the endpoint's settings, and says whether those are still the same.
type SentRequest struct {
	Method  string       `json:"method"`
	URL     string       `json:"url"`
	Headers []SentHeader `json:"headers" nullable:"false"`
	Current bool         `json:"current" doc:"If false, the URL, the secret or other credentials may have been different then."`
}

// SentHeader is one header of a request.
type SentHeader struct {
	Name  string  `json:"name"`
	Value *string `json:"value" doc:"Null if it is not known. Credentials show as ********."`
}

// settleTime is how long after a change a node may still send with the settings before it.
const settleTime = time.Second

// RequestOf returns how an attempt at the endpoint was addressed, or nil if it made no HTTP request.
func (e Endpoint) RequestOf(a *Attempt) *SentRequest {
	_, noToken := a.TokenFailure()
	if e.URL == "" || a.Unsendable() || noToken {
		return nil
	}
	changed := e.TargetChangedAt
	r := &SentRequest{
		Method: e.Method, URL: e.URL,
		Current: changed != nil && (changed.Equal(e.CreatedAt) || a.StartedAt.After(changed.Add(settleTime))),
		Headers: []SentHeader{
			{"webhook-id", cmp.Or(a.BatchID, &a.EventID)},
			{"webhook-timestamp", nil},
			{e.signatureHeader, nil},
		},
	}
	if a.BatchID == nil { // that of a batch is the highest of its events'
		r.Headers = append(r.Headers, SentHeader{"webhook-attempt", new(strconv.FormatInt(a.Number, 10))})
	}
	if a.Trigger == model.TriggerPing {
		r.Headers = append(r.Headers, SentHeader{model.TestHeader, new("true")})
	}
	if e.authorization != "" {
		r.Headers = append(r.Headers, SentHeader{"Authorization", new(e.authorization + " " + HeaderMask)})
	}
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		r.Headers = append(r.Headers, SentHeader{name, new(HeaderMask)})
	}
	return r
}
