package contract

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"hooklane/internal/model"
)

// Type is a model.EventType whose steps and schemas are compiled when they are first used.
type Type struct {
	model.EventType
	versions []version // as in Versions
}

type version struct {
	steps  func() ([]step, error)
	schema func() (*jsonschema.Schema, error)
}

func newType(definition *model.EventType) *Type {
	if definition == nil {
		return nil
	}
	t := &Type{EventType: *definition}
	for _, v := range t.Versions {
		t.versions = append(t.versions, version{
			steps:  sync.OnceValues(func() ([]step, error) { return compileSteps(v.Steps) }),
			schema: sync.OnceValues(func() (*jsonschema.Schema, error) { return compileSchema(v.Schema) }),
		})
	}
	return t
}

func compileSteps(given []model.Step) (steps []step, err error) {
	steps = make([]step, len(given))
	for i := range given {
		if steps[i], err = compileStep(given[i]); err != nil {
			return nil, fieldError(fmt.Sprintf("steps[%d]", i), err)
		}
	}
	return steps, nil
}

// asOf returns the index of the version that holds on a date. Before the first there is only that one.
func (t *Type) asOf(date model.Date) (i int) {
	for i+1 < len(t.Versions) && t.Versions[i+1].Date <= date {
		i++
	}
	return i
}

// wantedBy returns the index of the version for an endpoint. It is 0 if there are none.
func (t *Type) wantedBy(endpoint string, pin model.Date) int {
	if pin != "" {
		return t.asOf(pin)
	}
	for i := len(t.Versions) - 1; i > 0; i-- {
		if v := &t.Versions[i]; v.Withheld == 0 || percentile(endpoint, v.Date) < 100-v.Withheld {
			return i
		}
	}
	return 0
}

// percentile leaves the type out, so that an endpoint gets a date's versions of all types together.
// It decides what endpoints get, and so may never change.
func percentile(endpoint string, date model.Date) int {
	sum := sha256.Sum256([]byte(endpoint + " " + string(date)))
	return int(binary.BigEndian.Uint64(sum[:]) % 100)
}

// deprecationNotice returns the value of the deprecation header. Of two dates, the earlier matters.
func (t *Type) deprecationNotice(version int) string {
	subject, sunset := t.Name, t.Sunset
	if version < len(t.Versions) {
		if v := &t.Versions[version]; v.Sunset != "" && (sunset == "" || v.Sunset < sunset) {
			subject, sunset = "version "+string(v.Date)+" of "+t.Name, v.Sunset
		}
	}
	if sunset == "" {
		return ""
	}
	return subject + " is deprecated; support ends on " + string(sunset)
}

// CheckType puts a definition in its one spelling. The error is a *FieldError.
func CheckType(t *model.EventType) (err error) {
	if t.Name, err = model.ParseEventType(t.Name); err != nil {
		return fieldError("name", err)
	}
	if t.Sunset, err = checkDate(t.Sunset); err != nil {
		return fieldError("sunset", err)
	}
	t.Versions = slices.Clone(t.Versions)
	for i := range t.Versions {
		v := &t.Versions[i]
		err := checkVersion(v, t.Validate)
		if err == nil && slices.ContainsFunc(t.Versions[:i], func(other model.Version) bool { return other.Date == v.Date }) {
			err = fieldError("api_version", errors.New("is given twice"))
		}
		// After a partial update the index is not the one that the caller sent, so the date is named too.
		if fault, ok := errors.AsType[*FieldError](err); ok && v.Date != "" {
			fault.Err = fmt.Errorf("%w (version %s)", fault.Err, v.Date)
		}
		if err != nil {
			return fieldError(fmt.Sprintf("versions[%d]", i), err)
		}
	}
	slices.SortFunc(t.Versions, func(a, b model.Version) int { return cmp.Compare(a.Date, b.Date) })
	if t.Validate && len(t.Versions) == 0 {
		return fieldError("validate", errors.New("needs a version with a schema"))
	}
	return nil
}

// Stamp gives the versions of a checked type their Since, from those that it had before.
func Stamp(t *model.EventType, before []model.Version, now model.Millis) {
	for i := range t.Versions {
		v := &t.Versions[i]
		if at := slices.IndexFunc(before, func(old model.Version) bool { return old.Date >= v.Date }); at >= 0 {
			v.Since = before[at].Since // its own, or that of the one that it is put before
		} else if before != nil {
			v.Since = now
		}
	}
}

func checkVersion(v *model.Version, needsSchema bool) (err error) {
	if v.Date, err = model.ParseDate(string(v.Date)); err != nil {
		return fieldError("api_version", err)
	}
	if v.Sunset, err = checkDate(v.Sunset); err != nil {
		return fieldError("sunset", err)
	}
	steps, err := compileSteps(v.Steps)
	v.Steps = nil
	if err != nil {
		return err
	}
	for _, s := range steps {
		v.Steps = append(v.Steps, s.Step)
	}
	if v.Schema == "" && needsSchema {
		return fieldError("schema", errors.New("is required while validate is on"))
	}
	return CheckSchema(v.Schema, v.Example)
}

// CheckSchema checks a version's schema, and that its example keeps to it. Either may be empty.
func CheckSchema(text, example string) error {
	if text == "" {
		return nil
	}
	schema, err := compileSchema(text)
	if err != nil || example == "" {
		return fieldError("schema", err)
	}
	if err := validate(schema, example); err != nil {
		return fieldError("example", fmt.Errorf("breaks the schema at %w", err))
	}
	return nil
}
