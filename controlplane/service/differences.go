package service

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"hooklane/controlplane/registry"
)

// Difference is one field that changes.
type Difference struct {
	Field string          `json:"field"`
	From  json.RawMessage `json:"from,omitempty" doc:"Both this and the next are absent for a secret."`
	To    json.RawMessage `json:"to,omitempty"`
}

// differences compares two objects as the API shows them.
func differences[T EventType | Tenant | Endpoint](before, after T) (found []Difference) {
	from, to := fieldsOf(before), fieldsOf(after)
	for field := range reflect.TypeFor[T]().Fields() {
		name := fieldName(field)
		if string(from[name]) != string(to[name]) {
			found = append(found, Difference{name, orJSONNull(from[name]), orJSONNull(to[name])})
		}
	}
	return found
}

func fieldsOf[T EventType | Tenant | Endpoint](object T) (fields map[string]json.RawMessage) {
	text, _ := json.Marshal(object) // the API does the same with it
	_ = json.Unmarshal(text, &fields)
	return fields
}

func orJSONNull(value json.RawMessage) json.RawMessage {
	if value == nil {
		return json.RawMessage("null")
	}
	return value
}

// endpointDifferences names the secrets that change, without their values.
func endpointDifferences(before, after *registry.Endpoint) []Difference {
	found := differences(showEndpoint(before), showEndpoint(after))
	old, now := &before.Target, &after.Target
	hidden := map[string]bool{
		"secret":      old.Secret != now.Secret,
		"headers":     !maps.Equal(old.Headers, now.Headers),
		"auth":        old.Auth != now.Auth,
		"destination": !reflect.DeepEqual(old.Destination, now.Destination),
	}
	for _, name := range slices.Sorted(maps.Keys(hidden)) {
		if hidden[name] && !slices.ContainsFunc(found, func(d Difference) bool { return d.Field == name }) {
			found = append(found, Difference{Field: name})
		}
	}
	return found
}
