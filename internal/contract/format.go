package contract

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"hooklane/internal/model"
)

// FieldError says what is wrong with a definition. Its message continues a sentence that starts with the field's name.
type FieldError struct {
	Field string
	Err   error
}

func (r *FieldError) Error() string { return r.Field + " " + r.Err.Error() }

// fieldError returns nil for no error. It puts field in front of that of a FieldError.
func fieldError(field string, err error) error {
	if inner, ok := errors.AsType[*FieldError](err); ok {
		return &FieldError{field + "." + inner.Field, inner.Err}
	} else if err != nil {
		return &FieldError{field, err}
	}
	return nil
}

// Format is a model.PayloadFormat that is compiled when it is first used. Nil takes events as they come.
type Format struct {
	model.PayloadFormat
	selection string // its part of a recipe
	fields    func() (selection, error)
	filter    func() (*filter, error)
	template  func() (*template, error)
}

// NewFormat returns nil for nil.
func NewFormat(given *model.PayloadFormat) *Format {
	if given == nil {
		return nil
	}
	f := &Format{PayloadFormat: *given, selection: selectionOf(given)}
	f.filter = sync.OnceValues(func() (*filter, error) { return compileFilter(f.Filter) })
	f.template = sync.OnceValues(func() (*template, error) { return compileTemplate(f.Template) })
	f.fields = sync.OnceValues(func() (selection, error) {
		s := selection{}
		for _, text := range f.Fields {
			p, err := parsePath(text)
			if err != nil {
				return nil, err
			}
			s.add(p)
		}
		return s, nil
	})
	return f
}

// withoutFilter returns a payload format that takes every event, and as much of each as f does.
func (f *Format) withoutFilter() *Format {
	if f == nil {
		return nil
	}
	all := *f
	all.Filter = ""
	return &all
}

// CheckFormat returns a payload format in its one spelling, or nil if it asks for nothing. The error is a *FieldError.
func CheckFormat(given model.PayloadFormat) (_ *model.PayloadFormat, err error) {
	f := model.PayloadFormat{
		Thin: given.Thin, CloudEvents: given.CloudEvents,
		Filter: tidyExpression(given.Filter), Template: tidyExpression(given.Template),
	}
	f.Template = cmp.Or(readyTemplates[strings.ToLower(f.Template)], f.Template)
	if f.Version, err = checkDate(given.Version); err != nil {
		return nil, fieldError("api_version", err)
	}
	for i, text := range given.Fields {
		p, err := parsePath(text)
		if err == nil && strings.Contains(text, ",") {
			err = errors.New("holds a comma: give each path as an item of its own")
		}
		if err != nil {
			return nil, fieldError(fmt.Sprintf("fields[%d]", i), err)
		}
		if !slices.Contains(f.Fields, p.String()) {
			f.Fields = append(f.Fields, p.String())
		}
	}
	switch {
	case f.Thin && f.Fields != nil:
		return nil, fieldError("fields", errors.New("cannot be used with a thin payload, which has no data"))
	case f.CloudEvents && f.Template != "":
		return nil, fieldError("template", errors.New("makes the whole body, so the payload cannot be cloudevents too"))
	case f.Version == "" && !f.Thin && f.Fields == nil && f.Filter == "" && !f.CloudEvents && f.Template == "":
		return nil, nil
	}
	if f.Template != "" {
		if _, err := compileTemplate(f.Template); err != nil {
			return nil, fieldError("template", err)
		}
	}
	if f.Filter != "" {
		_, err = compileFilter(f.Filter)
	}
	return &f, fieldError("filter", err)
}

func tidyExpression(text string) string {
	return strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n"))
}

func checkDate(given model.Date) (model.Date, error) {
	if strings.TrimSpace(string(given)) == "" {
		return "", nil
	}
	return model.ParseDate(string(given))
}
