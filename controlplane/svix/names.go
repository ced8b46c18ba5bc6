package svix

import (
	"fmt"
	"strings"
	"unicode"

	"hooklane/internal/model"
)

// nameRule is the characters that Svix allows in one kind of name, beside letters and digits.
type nameRule struct {
	marks    string
	maxBytes int
}

var (
	plainName   = nameRule{"-_.", 256}
	typePattern = nameRule{"-_.*", 256} // so that what Hooklane's own API has set can be sent back
	channelName = nameRule{"-_.:+", 128}
	tagName     = nameRule{`-_./\#`, 128}
)

// problemWith returns "" for a good name.
func (rule nameRule) problemWith(name string) string {
	isOther := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(rule.marks, r)
	}
	if name == "" || len(name) > rule.maxBytes || strings.ContainsFunc(name, isOther) {
		return fmt.Sprintf("must be 1 to %d letters, digits or any of %s", rule.maxBytes, rule.marks)
	}
	return ""
}

func (rule nameRule) check(field string, names ...string) error {
	for _, name := range names {
		if problem := rule.problemWith(name); problem != "" {
			return invalid(field, problem)
		}
	}
	return nil
}

// checkList refuses an empty list, which could mean all or none.
func (rule nameRule) checkList(field string, names optional[[]string]) error {
	if names.HasValue() && len(names.Value) == 0 {
		return invalid(field, "must have at least one item, or be null")
	}
	return rule.check(field, names.Value...)
}

// checkUID keeps a uid from being taken for an id.
func checkUID(field string, uid optional[string], idPrefix string) error {
	switch {
	case !uid.HasValue():
		return nil
	case strings.HasPrefix(uid.Value, idPrefix) || model.IsEndpointID(uid.Value):
		return invalid(field, "must not start as an id does, with "+idPrefix)
	}
	return plainName.check(field, uid.Value)
}

// idPrefixes pairs the prefix of one of Hooklane's ids with Svix's. The ULID behind it is the same in both.
type idPrefixes struct{ own, svix string }

var (
	endpointIDs = idPrefixes{model.EndpointPrefix, model.SvixEndpointPrefix}
	attemptIDs  = idPrefixes{model.AttemptPrefix, "atmpt_"}
	taskIDs     = idPrefixes{model.ReplayPrefix, "qtask_"}
)

func (p idPrefixes) show(id string) string {
	return p.svix + model.OwnSvixMark + strings.TrimPrefix(id, p.own)
}

// parse leaves any other name as it is: a uid, or an id that Svix itself made.
func (p idPrefixes) parse(name string) string {
	if rest, isOwn := strings.CutPrefix(name, p.svix+model.OwnSvixMark); isOwn && model.IsSvixID(p.svix, name) {
		return p.own + rest
	}
	return name
}

// endpoint returns the path's endpoint as the service names it.
func (x *exchange) endpoint() string { return endpointIDs.parse(x.r.PathValue("endpoint")) }
