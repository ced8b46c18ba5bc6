package contract

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"hooklane/internal/event"
	"hooklane/internal/model"
)

const head = `{"id":"e","type":"order.paid","created_at":"2026-11-02T09:15:00Z"`

// contentOf takes the fields of an envelope that follow its head.
func contentOf(t testing.TB, fields string) event.Content {
	t.Helper()
	e, err := event.Parse([]byte(head+","+fields+"}"), 2<<20)
	if err != nil {
		t.Fatal(err)
	}
	return e.Content(nil, time.Time{})
}

func typeOf(t testing.TB, definition model.EventType) *Type {
	t.Helper()
	definition.Name = "order.paid"
	if err := CheckType(&definition); err != nil {
		t.Fatal(err)
	}
	return newType(&definition)
}

func formOf(t testing.TB, given model.PayloadFormat) *Format {
	t.Helper()
	f, err := CheckFormat(given)
	if err != nil {
		t.Fatal(err)
	}
	return NewFormat(f)
}

// sent returns the body, "filtered", or the fault and its message.
func sent(e *Event, f *Format) string {
	var d model.Delivery
	if !e.Fill(&d, f) {
		return "filtered"
	}
	if d.Fault != "" {
		return fmt.Sprintf("%s%s: %s", d.Body, d.Fault, d.Message)
	}
	return string(d.Body)
}

// stepped returns data in the version before, from steps such as "rename a b".
func stepped(t testing.TB, data string, steps ...string) string {
	v := model.Version{Date: "2026-06-01"}
	for _, text := range steps {
		words := append(strings.Fields(text), "")
		s := model.Step{Op: model.StepOp(words[0]), Path: words[1], To: words[2]}
		if s.Op == model.StepDefault {
			s.Value, s.To = s.To, ""
		}
		v.Steps = append(v.Steps, s)
	}
	e := NewEvent(typeOf(t, model.EventType{Versions: []model.Version{v, {Date: "2026-01-01"}}}), contentOf(t, `"payload":`+data), 4096)
	return sent(e, formOf(t, model.PayloadFormat{Version: "2026-01-01"}))
}

func TestSteps(t *testing.T) {
	const odd = `{"z":9007199254740993, "p":1.10,"a":"R&D <b>","b":"\u00e9","c":"é","d":"x\/y","s":"x\u0000y"}`
	for _, c := range []struct{ data, steps, want string }{
		{`{"a":1,"total":` + odd + `,"z":2}`, "rename total amount", `{"a":1,"amount":` + odd + `,"z":2}`},
		{`{"amount":1,"total":2}`, "rename data.total data.amount", `{"amount":2}`},
		{`{"tot\u0061l":1,"total":2}`, "rename total amount", `{"amount":2}`},
		{`{"a.b":1,"a":{"b":2}}`, `rename a\.b c`, `{"c":1,"a":{"b":2}}`},
		{`{"items":[{"sku":1},7,{ "x": 2 },[{"sku":3}]]}`, "rename $.items[*].sku id", `{"items":[{"id":1},7,{ "x": 2 },[{"id":3}]]}`},
		{`[{"a":1},{"a":2}]`, "remove a", `[{},{}]`},
		{`{"who":{"mail":"m","n":1}}`, "move who.mail email", `{"who":{"n":1},"email":"m"}`},
		{`{"total":{"amount":5}}`, "move total.amount total", `{"total":5}`},
		{`{"total":5}`, "move total total.amount", `{"total":{"amount":5}}`},
		{`{"items":[{"a":1},{}]}`, "move items.a items.b.c", `{"items":[{"b":{"c":1}},{}]}`},
		{`{"a":null}`, `default a 1;default b 1.50;default c.d 1`, `{"a":null,"b":1.50}`},
		{"{\r\n \"a\": { \"b\": [ 1 ] }\n}", "remove a.b.c;rename x y;move a.x y;default a 0", "{\r\n \"a\": { \"b\": [ 1 ] }\n}"},

		{`{"a":1,"b":2}`, "move a b.c", "render: the event cannot be put in version 2026-01-01: cannot move data.a: b is not an object"},
		{`{"a":[{"b":1}]}`, "move a.b c", "render: the event cannot be put in version 2026-01-01: cannot move data.a.b: a is an array, and a value cannot leave its item"},
		{"[" + strings.Repeat("{},", 1000) + "{}]", "default a 1234", "render: the event cannot be put in version 2026-01-01: cannot default data.a: it would be larger than an event may be"},
		{strings.Repeat("[", 40) + `{"a":1}` + strings.Repeat("]", 40), "remove a", "render: the event cannot be put in version 2026-01-01: cannot remove data.a: its arrays nest too deep"},
	} {
		if got := stepped(t, c.data, strings.Split(c.steps, ";")...); got != c.want {
			t.Errorf("%s on %.60s:\n got %s\nwant %s", c.steps, c.data, got, c.want)
		}
	}
}

func anyJSON(depth int) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		kind := rapid.IntRange(0, 3).Draw(t, "kind")
		if depth == 0 || kind == 0 {
			return rapid.SampledFrom([]string{"null", "1.10", `"\u00e9\"}"`, "9007199254740993", `"secret"`}).Draw(t, "value")
		}
		items := rapid.SliceOfN(anyJSON(depth-1), 0, 3).Draw(t, "items")
		if kind == 1 {
			return "[" + strings.Join(items, ",") + "]"
		}
		for i, name := range rapid.Permutation([]string{"a", "b", "c"}).Draw(t, "names")[:len(items)] {
			items[i] = `"` + name + `":` + items[i]
		}
		return "{" + strings.Join(items, ",") + "}"
	})
}

// leaves lists each value that is neither null nor a container, behind its path.
func leaves(at string, value any) (found []string) {
	switch v := value.(type) {
	case map[string]any:
		for name, inner := range v {
			found = append(found, leaves(at+name+".", inner)...)
		}
	case []any:
		for _, inner := range v {
			found = append(found, leaves(at, inner)...)
		}
	case nil:
	default:
		found = []string{fmt.Sprint(at, v)}
	}
	return found
}

func TestRenamingBackAndSelectingOnAnyData(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		data := `{"a":` + anyJSON(4).Draw(r, "data") + "}"
		at := strings.Join(append([]string{"a"}, rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 0, 2).Draw(r, "path")...), ".") + "."
		if got := stepped(t, data, "rename "+at+"b x", "rename "+at+"x b"); got != data {
			r.Fatalf("renamed back, it is %s", got)
		}
		var whole, kept any
		body := sent(NewEvent(nil, contentOf(t, `"payload":`+data), 0), formOf(t, model.PayloadFormat{Fields: []string{at + "c"}}))
		if err := errors.Join(json.Unmarshal([]byte(data), &whole), json.Unmarshal([]byte(body), &kept)); err != nil {
			r.Fatal(err, body)
		}
		balance := map[string]int{}
		for _, leaf := range leaves("", whole) {
			if strings.HasPrefix(leaf, at+"c.") {
				balance[leaf]++
			}
		}
		for _, leaf := range leaves("", kept) {
			balance[leaf]--
		}
		for leaf, n := range balance {
			if n != 0 {
				r.Fatalf("%s is off by %d in %s", leaf, n, body)
			}
		}
	})
}

func threeVersions(t testing.TB) model.EventType {
	t.Helper()
	return model.EventType{Versions: []model.Version{
		{Date: "2026-06-01", Steps: []model.Step{{Op: "rename", Path: "total", To: "amount"}, {Op: "default", Path: "currency", Value: `"EUR"`}}},
		{Date: "2026-01-01", Sunset: "2027/3/1"},
		{Date: "2026-11-01", Steps: []model.Step{{Op: "move", Path: "sum.total", To: "total"}, {Op: "remove", Path: "sum"}}},
	}}
}

func TestVersionsAndForms(t *testing.T) {
	const (
		newest = `"data":{"sum":{"total":1.10},"mail":"m"},"resource_id":"A-17","version":3,"previous_attributes":{"sum":{"total":1},"mail":"n"},"metadata":{"ip":"i","shop":2}`
		middle = `"data":{"mail":"m","total":1.10},"api_version":"2026-06-01","resource_id":"A-17","version":3,"previous_attributes":{"mail":"n","total":1},"metadata":{"ip":"i","shop":2}`
		oldest = `"data":{"mail":"m","amount":1.10,"currency":"EUR"},"api_version":"2026-01-01","resource_id":"A-17","version":3,"previous_attributes":{"mail":"n","amount":1},"metadata":{"ip":"i","shop":2}`
		thin   = `"resource_id":"A-17","version":3`
	)
	typ := typeOf(t, threeVersions(t))
	for _, c := range []struct {
		written string
		form    model.PayloadFormat
		want    string
	}{
		{newest, model.PayloadFormat{}, newest},
		{newest, model.PayloadFormat{Version: "2026-10-31"}, middle},
		{newest, model.PayloadFormat{Version: " 2026-1-1 "}, oldest},
		{newest, model.PayloadFormat{Version: "2020-01-01"}, oldest},
		{middle, model.PayloadFormat{Version: "2026-01-01"}, oldest},
		{middle, model.PayloadFormat{}, middle}, // no step leads forward
		{newest, model.PayloadFormat{Thin: true}, thin},
		{newest, model.PayloadFormat{Thin: true, Version: "2026-01-01", Filter: "data.amount > 1"}, thin},
		{`"payload":{"a":1},"resource_id":"A-17","version":3`, model.PayloadFormat{Thin: true}, thin},
		{newest, model.PayloadFormat{Fields: []string{"sum.total"}}, `"data":{"sum":{"total":1.10}},` + thin + `,"previous_attributes":{"sum":{"total":1}}`},
		{newest, model.PayloadFormat{Fields: []string{"Metadata.shop"}}, `"data":{},` + thin + `,"metadata":{"shop":2}`},
		{newest, model.PayloadFormat{Fields: []string{"amount", "mail.domain"}, Version: "2026-01-01"},
			`"data":{"amount":1.10},"api_version":"2026-01-01",` + thin + `,"previous_attributes":{"amount":1}`},
	} {
		if got, want := sent(NewEvent(typ, contentOf(t, c.written), 4096), formOf(t, c.form)), head+","+c.want+"}"; got != want {
			t.Errorf("%+v:\n got %s\nwant %s", c.form, got, want)
		}
	}
}

func TestALaterVersionLeavesEarlierEventsAlone(t *testing.T) {
	definition, added := typeOf(t, threeVersions(t)).EventType, time.Now()
	Stamp(&definition, definition.Versions[:2:2], model.MillisOf(added))
	Stamp(&definition, slices.Clone(definition.Versions), model.MillisOf(added.Add(time.Hour))) // saved again
	for recorded, want := range map[time.Time]string{added.Add(-time.Millisecond): `{"sum":2}`, added: `{}`} {
		content := contentOf(t, `"payload":{"sum":2}`)
		content.Recorded = recorded
		if got := sent(NewEvent(newType(&definition), content, 4096), formOf(t, model.PayloadFormat{Version: "2026-06-01"})); got != want {
			t.Errorf("recorded %v after the version came, it is %s", recorded.Sub(added), got)
		}
	}
}

func TestAVersionIsRenderedOnce(t *testing.T) {
	e, old := NewEvent(typeOf(t, threeVersions(t)), contentOf(t, `"data":{"sum":{"total":1}}`), 4096), formOf(t, model.PayloadFormat{Version: "2026-02-01"})
	var first, second model.Delivery
	e.Fill(&first, old)
	if e.Fill(&second, old); &first.Body[0] != &second.Body[0] {
		t.Error("the second endpoint's body is another")
	}
	if want := "version 2026-01-01 of order.paid is deprecated; support ends on 2027-03-01"; second.Notice != want {
		t.Errorf("the notice is %q", second.Notice)
	}
	if e.Fill(&second, nil); second.Notice != "" {
		t.Errorf("the newest version has the notice %q", second.Notice)
	}
}

func TestWhatCannotBeShapedFails(t *testing.T) {
	typ, xml := typeOf(t, threeVersions(t)), event.Content{Envelope: []byte(head + "}"), Payload: []byte("<mail>m</mail>"), ContentType: "text/xml"}
	for _, c := range []struct {
		content event.Content
		form    model.PayloadFormat
		want    string
	}{
		{xml, model.PayloadFormat{Filter: `event.type == "order.paid"`}, "<mail>m</mail>"},
		{xml, model.PayloadFormat{Thin: true}, head + "}"},
		{xml, model.PayloadFormat{Fields: []string{"id"}}, "render: the fields cannot be selected: the event's body is not JSON"},
		{xml, model.PayloadFormat{Version: "2026-01-01"}, "render: the event cannot be put in version 2026-06-01: the event's body is not JSON"},
		{contentOf(t, `"payload":1,"api_version":"v2"`), model.PayloadFormat{}, "1"},
		{contentOf(t, `"payload":1,"api_version":"v2"`), model.PayloadFormat{Version: "2026-01-01"}, "render: the event's api_version must be a date that starts with the year, such as 2026-11-02"},
	} {
		if got := sent(NewEvent(typ, c.content, 4096), formOf(t, c.form)); got != c.want {
			t.Errorf("%+v gave %s", c.form, got)
		}
	}
	d := model.Delivery{ContentType: "text/xml"}
	if NewEvent(nil, xml, 0).Fill(&d, formOf(t, model.PayloadFormat{Thin: true})); d.ContentType != "" {
		t.Errorf("a thin body is called %s", d.ContentType)
	}
}

func TestARolloutIsStableAndOnlyGrows(t *testing.T) {
	had := map[string]bool{}
	for _, rollout := range []int{0, 10, 50, 100} {
		typ, count := typeOf(t, model.EventType{Versions: []model.Version{{Date: "2026-01-01"}, {Date: "2026-06-01", Withheld: 100 - rollout}}}), 0
		for i := range 2000 {
			id := fmt.Sprint("we_", i)
			gets := typ.wantedBy(id, "") == 1
			if had[id] && !gets || typ.wantedBy(id, "2026-06-01") != 1 {
				t.Fatalf("%s lost the version at %d%%", id, rollout)
			}
			if had[id] = gets; gets {
				count++
			}
		}
		if slack := min(rollout, 100-rollout, 3) * 20; count < rollout*20-slack || count > rollout*20+slack {
			t.Errorf("%d of 2,000 get it at %d%%", count, rollout)
		}
	}
	if got := percentile("we_1", "2026-06-01"); got != 6 { // by sha256sum
		t.Errorf("endpoints have moved: %d", got)
	}
}

func TestSchemas(t *testing.T) {
	typ := typeOf(t, model.EventType{Validate: true, Versions: []model.Version{
		{Date: "2026-01-01", Schema: `{"required":["amount"]}`},
		{Date: "2026-06-01", Schema: `{"required":["total"],"properties":{"total":{"type":"number","multipleOf":0.01},"id":{"maximum":9007199254740992},
			"items":{"items":{"$ref":"#/$defs/sku"}}},"$defs":{"sku":{"pattern":"^A"}}}`},
	}})
	for fields, want := range map[string]string{
		`"data":{"total":1.10}`:                          "",
		`"payload":{"total":1e999999999}`:                "",
		`"data":{"amount":1},"api_version":"2026-03-01"`: "",
		`"data":{"amount":1}`:                            "version 2026-06-01: data: missing property 'total'",
		`"data":{"total":"secret"}`:                      "data.total: got string, want number",
		`"data":{"total":1,"id":9007199254740993}`:       "data.id: breaks the rule maximum",
		`"data":{"total":1,"items":["A","secret"]}`:      "data.items.1: breaks the rule pattern",
		`"data":{"total":1},"api_version":2`:             "such as 2026-11-02",
	} {
		if err := NewEvent(typ, contentOf(t, fields), 0).Validate(); (err == nil) != (want == "") || err != nil && !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%s: %v; want %q", fields, err, want)
		}
	}
}

func TestBadDefinitionsNameTheirField(t *testing.T) {
	step := func(s model.Step) model.Version { return model.Version{Date: "2026-01-01", Steps: []model.Step{s}} }
	for want, v := range map[string]model.Version{
		"versions[0].api_version must be a date":              {Date: "01/02/2026"},
		"versions[0].sunset must be a date":                   {Date: "2026-01-01", Sunset: "2026-02-30"},
		"versions[0].schema is not a JSON Schema":             {Date: "2026-01-01", Schema: `{"type":"text"}`},
		"versions[0].schema refers to file:///schema.json":    {Date: "2026-01-01", Schema: `{"$ref":"file:///schema.json"}`},
		"versions[0].example breaks the schema at data: got":  {Date: "2026-01-01", Schema: `{"type":"object"}`, Example: "1"},
		"versions[0].steps[0].op must be":                     step(model.Step{Op: "copy", Path: "a"}),
		"versions[0].steps[0].path must be names":             step(model.Step{Op: "remove", Path: "items[0].a"}),
		"versions[0].steps[0].path must name something":       step(model.Step{Op: "remove", Path: "metadata.a"}),
		"versions[0].steps[0].to is required":                 step(model.Step{Op: "move", Path: "a"}),
		"versions[0].steps[0].to must be a name: another":     step(model.Step{Op: " Rename", Path: "a", To: "b.c"}),
		"versions[0].steps[0].to must be a name, such as":     step(model.Step{Op: "rename", Path: "a", To: " "}),
		"versions[0].steps[0].value is required by default, ": step(model.Step{Op: "default", Path: "a"}),
	} {
		if err := CheckType(&model.EventType{Name: "a", Versions: []model.Version{v}}); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%v; want %s", err, want)
		}
	}
}

func TestPathsHaveOneSpelling(t *testing.T) {
	for _, text := range []string{"items.sku", " Data.items.sku ", "$.data.items[*].sku", "event.data.items.*.sku", "items[].sku", "items . sku"} {
		if p, err := parsePath(text); err != nil || p.String() != "data.items.sku" {
			t.Errorf("%q is %s, %v", text, p, err)
		}
	}
	rapid.Check(t, func(r *rapid.T) {
		if p, err := parsePath(rapid.StringMatching(`[a*$.\\\[\] ]{0,8}`).Draw(r, "path")); err == nil {
			if again, err := parsePath(p.String()); err != nil || fmt.Sprintf("%q", []string(again)) != fmt.Sprintf("%q", []string(p)) {
				r.Fatalf("%q is read back as %q, %v", []string(p), []string(again), err)
			}
		}
	})
}

func TestTheHighestRevisionWins(t *testing.T) {
	c := Catalog{}.With("a.b", 5, &model.EventType{Name: "A.b"}).With("a.b", 4, nil)
	if deleted := c.With("a.b", 7, nil).With("a.b", 6, &model.EventType{Name: "a.b"}); c.Type("a.B") == nil || deleted.Type("a.b") != nil || deleted.Types() != nil {
		t.Errorf("the catalogs are %v and %v", c, deleted)
	}
}

func TestPathsThatWouldNeverMatchAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"/data/total":                     "names between dots",
		"previous_attributes.total":       "hold for previous_attributes too",
		"event.previous_attributes.total": "hold for previous_attributes too",
		strings.Repeat("a", maxPathBytes): "at most 256 bytes",
	} {
		if _, err := CheckFormat(model.PayloadFormat{Fields: []string{text}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: %v; want %q", text, err, want)
		}
	}
	formOf(t, model.PayloadFormat{Fields: []string{"data./a", "data.previous_attributes"}})
}
