package contract

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"hooklane/internal/model"
)

// step is a model.Step, ready to run: it changes each object that a path leads to.
type step struct {
	model.Step // in its one spelling
	at         path
	change     func(object) (object, error)
}

// compileStep returns a *FieldError.
func compileStep(given model.Step) (s step, err error) {
	from, err := parseStepPath(given.Path)
	if err != nil {
		return s, fieldError("path", err)
	}
	given.Op, given.Path = model.StepOp(strings.ToLower(strings.TrimSpace(string(given.Op)))), from.String()
	s = step{Step: given, at: from.parent()[1:]}
	switch name := from.last(); given.Op {
	case model.StepRemove:
		s.change = func(o object) (object, error) { return o.without(name), nil }
	case model.StepDefault:
		s.change = func(o object) (object, error) {
			if o.get(name) != "" {
				return o, nil
			}
			return o.with(name, given.Value), nil
		}
	case model.StepRename:
		err = s.rename(from)
	case model.StepMove:
		err = s.move(from)
	default:
		return s, fieldError("op", errors.New("must be rename, move, remove or default"))
	}
	switch moves := s.Op == model.StepRename || s.Op == model.StepMove; {
	case moves != (given.To != ""):
		return s, fieldError("to", errors.New("is required by rename and move, and taken by no other step"))
	case (s.Op == model.StepDefault) != (s.Value != ""):
		return s, fieldError("value", errors.New("is required by default, and taken by no other step"))
	}
	return s, fieldError("to", err)
}

func parseStepPath(text string) (path, error) {
	p, err := parsePath(text)
	if err == nil && (len(p) == 1 || p[0] != rootData) {
		return nil, fmt.Errorf("must name something inside data, such as data.%s", p)
	}
	return p, err
}

// rename keeps the value's place. It takes the new name, or the whole new path.
func (s *step) rename(from path) error {
	to, err := parsePath(rootData + "." + strings.TrimSpace(s.To))
	if err == nil && len(to) > 2 {
		to, err = parseStepPath(s.To)
		if err == nil && !slices.Equal(to.parent(), from.parent()) {
			return errors.New("must be a name: another parent takes a move")
		}
	}
	if err != nil {
		return err
	}
	if len(to) == 1 {
		return errors.New("must be a name, such as amount")
	}
	if to.last() == from.last() {
		return errors.New("must differ from the old name")
	}
	s.To, s.change = path{to.last()}.String(), func(o object) (object, error) {
		value := o.get(from.last())
		if value == "" {
			return o, nil
		}
		o = o.without(to.last())
		o[slices.IndexFunc(o, func(m member) bool { return m.name == from.last() })] = named(to.last(), value)
		return o.without(from.last()), nil
	}
	return nil
}

// move works within each object that both paths pass through.
func (s *step) move(from path) error {
	to, err := parseStepPath(s.To)
	if err != nil {
		return err
	}
	shared := 1
	for shared < min(len(from), len(to))-1 && from[shared] == to[shared] {
		shared++
	}
	s.To, s.at, s.change = to.String(), from[1:shared], func(o object) (object, error) {
		o, value, err := take(o, from[shared:])
		if value == "" {
			return o, err
		}
		return put(o, to[shared:], value)
	}
	return nil
}

func take(o object, p path) (rest object, value string, err error) {
	value = o.get(p[0])
	switch {
	case len(p) == 1:
		return o.without(p[0]), value, nil
	case isArray(value):
		return nil, "", fmt.Errorf("%s is an array, and a value cannot leave its item", p[0])
	case !isObject(value):
		return o, "", nil
	}
	rest, value, err = take(split(value), p[1:])
	if value == "" {
		return o, "", err
	}
	return o.with(p[0], rest.String()), value, nil
}

func put(o object, p path, value string) (inner object, err error) {
	switch old := o.get(p[0]); {
	case len(p) == 1:
		return o.with(p[0], value), nil
	case isObject(old):
		inner = split(old)
	case old != "" && old != "null":
		return nil, fmt.Errorf("%s is not an object", p[0])
	}
	inner, err = put(inner, p[1:], value)
	return o.with(p[0], inner.String()), err
}

// apply returns data itself if the step finds nothing to change.
func (s *step) apply(data string, maxBytes int) (string, error) {
	data, err := s.descend(data, s.at, 0, maxBytes)
	if err == nil && len(data) > maxBytes {
		err = errTooLarge
	}
	if err != nil {
		return "", fmt.Errorf("cannot %s %s: %w", s.Op, s.Path, err)
	}
	return data, nil
}

func (s *step) descend(value string, p path, level, maxBytes int) (_ string, err error) {
	switch {
	case level > maxLevels:
		return "", errTooDeep
	case isArray(value):
		return mapItems(value, maxBytes, func(item string) (string, error) { return s.descend(item, p, level+1, maxBytes) })
	case !isObject(value):
		return value, nil
	}
	before := split(value)
	after := slices.Clone(before)
	if len(p) == 0 {
		after, err = s.change(before)
	}
	for i := 0; len(p) > 0 && i < len(after) && err == nil; i++ {
		if m := &after[i]; m.name == p[0] {
			m.value, err = s.descend(m.value, p[1:], level+1, maxBytes)
		}
	}
	if slices.Equal(before, after) {
		return value, err
	}
	return after.String(), err
}
