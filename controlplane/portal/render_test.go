package portal

import (
	"reflect"
	"regexp"
	"testing"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
)

// sample says how to make up the data of a page. The zero sample leaves the data empty.
type sample struct {
	rows    bool   // each list has a row
	full    bool   // no field is null or zero
	text    string // of every string
	boolean bool   // of every bool
}

func (s sample) fill(v reflect.Value) {
	switch kind := v.Kind(); {
	case !v.CanSet():
	case kind == reflect.Struct:
		for about, field := range v.Fields() {
			if about.Anonymous && field.Kind() == reflect.Pointer {
				field.Set(reflect.New(about.Type.Elem()))
			}
			s.fill(field)
		}
	case kind == reflect.Slice && s.rows:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		row := v.Index(0)
		if row.Kind() == reflect.Pointer {
			row.Set(reflect.New(row.Type().Elem()))
		}
		s.fill(reflect.Indirect(row))
	case !s.full:
	case v.Type() == reflect.TypeFor[*problem]() && !s.boolean: // a problem would hide other parts of the page
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		s.fill(v.Elem())
	case kind == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		s.fill(key)
		s.fill(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case kind == reflect.String:
		v.SetString(s.text)
	case kind == reflect.Bool:
		v.SetBool(s.boolean)
	case v.CanInt():
		v.SetInt(2)
	case v.CanFloat():
		v.SetFloat(0.5)
	}
}

func showSample[T any](v *visit, name string, s sample) error {
	var shown view[T]
	s.fill(reflect.ValueOf(&shown.Data).Elem())
	if s.boolean {
		s.fill(reflect.ValueOf(&shown.Problem).Elem())
		shown.Problem.status = v.status
	}
	return show(v, name, shown)
}

// A template reads fields by name, and so fails only when the branch with a wrong name is rendered.
func TestEveryPageRendersWithEmptyAndWithFullData(t *testing.T) {
	pages := map[string]func(*visit, string, sample) error{
		"addresses":     showSample[[]service.EgressIP],
		"cluster":       showSample[clusterDetails],
		"dead_letter":   showSample[deadLetterForm],
		"dead_letters":  showSample[deadList],
		"broadcasts":    showSample[broadcastList],
		"cancellations": showSample[cancellationList],
		"event_search":  showSample[searchResult],
		"keys":          showSample[keyList],
		"replays":       showSample[replayList],
		"endpoint":      showSample[overview],
		"endpoints":     showSample[endpointList],
		"event":         showSample[eventDetails],
		"event_type":    showSample[eventTypeDetails],
		"event_types":   showSample[service.Page[service.EventType]],
		"events":        showSample[eventList],
		"new_endpoint":  showSample[settingsForm],
		"new_replay":    showSample[replayForm],
		"problem":       showSample[problem],
		"replay":        showSample[replayDetails],
		"secret":        showSample[service.Endpoint],
		"settings":      showSample[settingsForm],
		"sign_in":       showSample[struct{}],
		"tenants":       showSample[tenantList],
	}
	samples := []sample{{}, {rows: true}}
	for _, word := range []string{ // the words that templates branch on
		"enabled", "paused", "pending", "disabled", "failed", "running", "completed", "ping", "retry", "filter",
		"delivery", "record", "basic", "oauth2", "kafka", "sqs", "pubsub", "rename", "move", "sha256", "open", "active", "cancelled",
	} {
		samples = append(samples, sample{true, true, word, false}, sample{true, true, word, true})
	}
	printedPointer := regexp.MustCompile(`&lt;nil&gt;|%3cnil%3e|0x[0-9a-f]{6}|ZgotmplZ`)
	p := newPortal(t)
	for name := range p.pages {
		if pages[name] == nil {
			t.Fatalf("the page %s has no sample", name)
		}
		for _, s := range samples {
			answer := post(t, p, "", func(v *visit) error {
				v.formToken, v.caller, v.place = "token", auth.AdminCaller(), place{operator: true}
				if s.boolean {
					v.tenant = "acme"
				}
				if err := pages[name](v, name, s); err != nil {
					t.Errorf("%+v: %v", s, err)
				}
				return nil
			})
			if found := printedPointer.FindString(answer.Body.String()); found != "" {
				t.Errorf("with %+v, the page %s shows %s", s, name, found)
			}
		}
	}
}
