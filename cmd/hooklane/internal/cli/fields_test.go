package cli

import (
	"reflect"
	"strings"
	"testing"

	"hooklane/controlplane/service"
)

// A field that the API gains must not be sent as a string if it is a number, a boolean or a list.
func TestEveryFieldOfAnEndpointIsSentAsItsType(t *testing.T) {
	var checked int
	var check func(path string, typ reflect.Type)
	check = func(path string, typ reflect.Type) {
		typed, want := "", ""
		switch typ.Kind() {
		case reflect.Pointer:
			check(path, typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				if name != "" && name != "-" || field.Name == "Value" { // the second is that of an Optional
					check(strings.Trim(path+"."+name, "."), field.Type)
				}
			}
		case reflect.Int, reflect.Float64:
			typed, want = "1", `1`
		case reflect.Bool:
			typed, want = "true", `true`
		case reflect.Slice:
			typed, want = "a,b", `["a","b"]`
		}
		if typed == "" {
			return
		}
		checked++
		if _, value, err := parseField(nil, path+"="+typed); err != nil || string(value) != want {
			t.Errorf("%s=%s is sent as %s, not %s (%v): list it in fields.go", path, typed, value, want, err)
		}
	}
	check("", reflect.TypeFor[service.EndpointChange]())
	check("", reflect.TypeFor[service.TenantChange]())
	check("validate", reflect.TypeOf(service.TypeChange{}.Validate))
	check("versions.rollout", reflect.TypeOf(service.VersionChange{}.Rollout))
	if want := len(listFields) + len(literalFields); checked < want {
		t.Errorf("checked %d fields, but fields.go lists %d", checked, want)
	}
}
