package contract

import (
	"errors"
	"fmt"
	"slices"

	"hooklane/internal/event"
	"hooklane/internal/model"
)

var errNotJSON = errors.New("the event's body is not JSON")

// versioned is an event in one version.
type versioned struct {
	envelope object // its data is the platform's own body, if there is one and that is JSON
	err      error  // why there is no such version of it

	// Made when they are first needed.
	body      []byte
	variables map[string]any
}

func asWritten(c event.Content) *versioned {
	d := &versioned{envelope: split(string(c.Envelope)), body: c.Body()}
	if own := ownJSON(c.Payload); own != "" {
		d.envelope = d.envelope.with(rootData, own)
	}
	return d
}

// downgrade returns the event in the version before its own.
func (d *versioned) downgrade(own version, date model.Date, maxBytes int) *versioned {
	if d.err != nil {
		return d
	}
	steps, err := own.steps()
	if len(steps) > 0 && d.envelope.get(rootData) == "" {
		err = errNotJSON
	}
	older := &versioned{envelope: withAPIVersion(d.envelope, date)}
	for _, s := range steps {
		for i := 0; i < len(older.envelope) && err == nil; i++ {
			// A default says nothing of what has changed.
			if m := &older.envelope[i]; m.name == rootData || m.name == rootPrevious && s.Op != model.StepDefault {
				m.value, err = s.apply(m.value, maxBytes)
			}
		}
	}
	if err != nil {
		older.err = versionError(date, err)
	}
	return older
}

func versionError(date model.Date, cause error) error {
	return fmt.Errorf("the event cannot be put in version %s: %w", date, cause)
}

// withAPIVersion returns a copy with another api_version, which stands after data.
func withAPIVersion(envelope object, date model.Date) object {
	envelope = envelope.without("api_version")
	at := slices.IndexFunc(envelope, func(m member) bool { return m.name == rootData })
	return slices.Insert(envelope, at+1, named("api_version", `"`+string(date)+`"`))
}

func (d *versioned) matchesFilter(f *Format) (bool, error) {
	if f.Filter == "" {
		return true, nil
	}
	filter, err := f.filter()
	if err != nil {
		return false, err
	}
	if d.variables == nil {
		d.variables = variablesOf(d.envelope)
	}
	return filter.matches(d.variables)
}
