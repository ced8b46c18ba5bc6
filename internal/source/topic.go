package source

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"hooklane/internal/event"
	"hooklane/internal/model"
)

// Topic is an external topic of events, which is read beside Hooklane's own.
type Topic struct {
	Name string
	Raw  *event.Mapping // nil if the records are envelopes

	Types []string // what may become a webhook, as model.ParsePattern returns them; nil takes all
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// UnmarshalText reads NAME or NAME:raw, and then any fields of a mapping, as in
// "orders:raw;id=$.meta.id;tenant=key;types=order.*|refund.made". The name may be
// a field too. A mapping implies raw, and requires types.
func (t *Topic) UnmarshalText(text []byte) error {
	*t = Topic{}
	var mapping event.Mapping
	var fault error
	seen := map[string]bool{}
	for part := range strings.SplitSeq(string(text), ";") {
		key, value, isField := strings.Cut(part, "=")
		if !isField {
			key, value = "name", part
		}
		key = strings.TrimSpace(key)
		field := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(key))
		var err error
		switch {
		case strings.TrimSpace(part) == "":
			continue
		case seen[field]:
			err = errors.New("is given twice")
		default:
			err = t.set(&mapping, field, value)
		}
		seen[field] = true
		if err != nil && fault == nil {
			fault = fmt.Errorf("%s %w", key, err)
		}
	}
	name, suffix, isRaw := strings.Cut(t.Name, ":")
	t.Name = strings.TrimSpace(name)
	mapped := mapping.Fields() != nil
	switch fault := cmp.Or(fault, mapping.Check()); {
	case t.Name == "":
		return errors.New("a topic needs a name")
	case !namePattern.MatchString(t.Name):
		return fmt.Errorf("%q is not a topic's name, which has up to 249 letters, digits, dots, hyphens and underscores",
			t.Name)
	case isRaw && !strings.EqualFold(strings.TrimSpace(suffix), "raw"):
		return fmt.Errorf("topic %s: only raw may follow the colon, not %q; a format is written as %[1]s;format=avro", t.Name, suffix)
	case fault != nil:
		return fmt.Errorf("topic %s: %w", t.Name, fault)
	case mapped && t.Types == nil:
		return fmt.Errorf("topic %s: types is required with a mapping, since tenants can read each record that is taken: "+
			`list the public ones, as in types: [order.*, refund.made] or ;types=order.*|refund.made, or take all with "*"`, t.Name)
	case isRaw || mapped || mapping.Format != "":
		t.Raw = &mapping
	}
	return nil
}

func (t *Topic) set(mapping *event.Mapping, field, value string) (err error) {
	switch field {
	case "name":
		t.Name = value
	case "types":
		t.Types, err = parseTypes(value)
	case "format":
		mapping.Format, err = parseFormat(value)
	default:
		if err = mapping.Set(field, value); errors.Is(err, event.ErrNotMappable) {
			err = fmt.Errorf("is not one of name, format, types, %w", err)
		}
	}
	return err
}

func parseFormat(text string) (event.Format, error) {
	switch format := event.Format(strings.ToLower(strings.TrimSpace(text))); format {
	case "json":
		return "", nil
	case event.FormatCloudEvents, event.FormatAvro, event.FormatProtobuf:
		return format, nil
	}
	return "", fmt.Errorf("must be json, cloudevents, avro or protobuf, not %q", text)
}

func parseTypes(text string) (patterns []string, err error) {
	for item := range strings.SplitSeq(text, "|") {
		pattern, err := parsePattern(item)
		if err != nil {
			return nil, fmt.Errorf("has %q, which %w", item, err)
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// parsePattern also refuses what other notations would mean as more than a name. Taken as
// a name, it would let out a type that was meant to be hidden, or exclude every record in silence.
func parsePattern(text string) (string, error) {
	text = strings.TrimSpace(text)
	switch {
	case strings.HasPrefix(text, "!"):
		return "", errors.New("starts with !, but no type can be negated: list only the public ones")
	case strings.Trim(text, `[]"'`) != text:
		return "", errors.New("is in brackets or quotes: in a flag or a variable, write types=order.*|refund.made")
	case strings.HasSuffix(text, "."), strings.HasSuffix(text, "%"):
		return "", errors.New(`would match only itself: a prefix is written as "order.*"`)
	}
	return model.ParsePattern(text)
}

// String returns what UnmarshalText reads.
func (t *Topic) String() string {
	parts := []string{t.Name}
	if t.Raw != nil {
		parts[0] += ":raw"
		if t.Raw.Format != "" {
			parts = append(parts, "format="+string(t.Raw.Format))
		}
		parts = append(parts, t.Raw.Fields()...)
	}
	if t.Types != nil {
		parts = append(parts, "types="+strings.Join(t.Types, "|"))
	}
	return strings.Join(parts, ";")
}
