package cli

// This file reads the objects in a file for apply.

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"hooklane/internal/jsonscan"
)

// kind is the name of a list of objects, in the file and in the API.
type kind string

const (
	kindEventType kind = "event_types"
	kindTenant    kind = "tenants"
	kindEndpoint  kind = "endpoints"
)

// kinds is in the order in which objects are applied: a tenant's limits come before its endpoints.
var kinds = []kind{kindEventType, kindTenant, kindEndpoint}

func (k kind) singular() string { return strings.TrimSuffix(string(k), "s") }

// declared is one object of the file.
type declared struct {
	kind         kind
	tenant, name string
	line         int
	json         string

	listsEndpoints bool // of a tenant, even if that list is empty
}

func (o *declared) String() string {
	if o.kind == kindEndpoint {
		return "endpoint " + o.name + " of " + o.tenant
	}
	return strings.ReplaceAll(o.kind.singular(), "_", " ") + " " + o.name
}

func (o *declared) inRequest() string {
	if o.kind == kindEndpoint {
		return jsonscan.Quote(o.json)
	}
	return o.json
}

func (o *declared) hasUnseenSecret() bool {
	return o.kind == kindEndpoint && gjson.Get(o.json, "secret").Str == "" && gjson.Get(o.json, "signature").Str != "ed25519"
}

// readDeclared returns at least one object. tenant is that of the endpoints that name none.
func readDeclared(text []byte, tenant string) ([]declared, error) {
	var r declarationReader
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("%w (the file must be YAML in UTF-8, where * needs quotes, as does ${NAME} between [ ])", err)
		}
		if err := r.readDocument(document.Content[0], tenant); err != nil {
			return nil, err
		}
	}
	if len(r.objects) == 0 { // with --prune, a file that was written empty must not pass for a wish
		return nil, errors.New("it has no event_types, tenants or endpoints")
	}
	slices.SortStableFunc(r.objects, func(a, b declared) int {
		return cmp.Compare(slices.Index(kinds, a.kind), slices.Index(kinds, b.kind))
	})
	return r.objects, checkNamedOnce(r.objects)
}

func checkNamedOnce(objects []declared) error {
	lines := map[string]int{}
	for _, o := range objects {
		name := o.String()
		if o.kind == kindEventType {
			name = strings.ToLower(name)
		}
		if first, twice := lines[name]; twice {
			return fmt.Errorf("line %d: %s is on line %d too", o.line, &o, first)
		}
		lines[name] = o.line
	}
	return nil
}

type declarationReader struct{ objects []declared }

func (r *declarationReader) readDocument(root *yaml.Node, tenant string) error {
	if isNull(root) {
		return nil
	}
	sections, err := membersOf(root)
	for _, section := range sections {
		switch k := kind(fieldName(section.name)); {
		case err != nil || strings.HasPrefix(section.name, "x-"): // a place for anchors
		case slices.Contains(kinds, k):
			err = r.readList(k, section.value, tenant)
		default:
			err = faultAt(section.value, "%q is not one of event_types, tenants and endpoints", section.name)
		}
	}
	return err
}

func (r *declarationReader) readList(k kind, list *yaml.Node, tenant string) error {
	if list.Kind != yaml.SequenceNode && !isNull(list) {
		return faultAt(list, "%s must be a list, with a dash before each %s", k, k.singular())
	}
	for _, item := range list.Content {
		if err := r.readObject(k, item, tenant); err != nil {
			return err
		}
	}
	return nil
}

func (r *declarationReader) readObject(k kind, item *yaml.Node, tenant string) error {
	members, err := membersOf(item)
	if err != nil {
		return err
	}
	var endpoints *yaml.Node
	if i := indexOfField(members, "endpoints"); i >= 0 && k == kindTenant {
		endpoints = members[i].value
		members = slices.Delete(members, i, i+1)
	}
	var w jsonWriter
	if err := w.object(members, ""); err != nil {
		return err
	}
	o := declared{kind: k, line: item.Line, json: w.String(), listsEndpoints: endpoints != nil && !isNull(endpoints)}
	field := func(name string) string { return strings.TrimSpace(gjson.Get(o.json, name).Str) }
	var nameField string
	switch k {
	case kindEventType:
		nameField, o.name = "a name", field("name")
	case kindTenant:
		nameField, o.name, o.tenant = "an id", field("id"), field("id")
	case kindEndpoint:
		nameField = "an external_id, by which it is found again"
		o.name, o.tenant = cmp.Or(field("external_id"), field("id")), cmp.Or(field("tenant"), tenant)
	}
	switch {
	case o.name == "":
		return faultAt(item, "each of %s needs %s", k, nameField)
	case k == kindEndpoint && o.tenant == "":
		return faultAt(item, "the endpoint %s needs a tenant: give it one, or give --tenant", o.name)
	case k == kindEndpoint && tenant != "" && o.tenant != tenant:
		return faultAt(item, "the endpoint %s has the tenant %s, but stands under %s", o.name, o.tenant, tenant)
	case k == kindEndpoint && indexOfField(members, "tenant") < 0:
		o.json = `{"tenant":` + jsonscan.Quote(o.tenant) + "," + o.json[1:]
	}
	r.objects = append(r.objects, o)
	if endpoints != nil {
		return r.readList(kindEndpoint, endpoints, o.tenant)
	}
	return nil
}

func indexOfField(members []member, name string) int {
	return slices.IndexFunc(members, func(m member) bool { return fieldName(m.name) == name })
}
