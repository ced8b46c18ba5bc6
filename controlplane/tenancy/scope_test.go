package tenancy

import "testing"

func TestWhatAScopeIncludes(t *testing.T) {
	for name, c := range map[string]struct {
		scope               Scope
		acme, other, nobody bool
	}{
		"zero":     {scope: Scope{}},
		"empty id": {scope: Only("")},
		"one":      {scope: Only("acme"), acme: true},
		"all":      {scope: All(), acme: true, other: true, nobody: true},
	} {
		for tenant, want := range map[string]bool{"acme": c.acme, "other": c.other, "": c.nobody} {
			if got := c.scope.Includes(tenant); got != want {
				t.Errorf("%s: includes %q: %t", name, tenant, got)
			}
		}
	}
}

func TestAPrefixIsBetweenOneTenantAndAll(t *testing.T) {
	test := Prefixed("test:")
	if !test.Includes("test:1") || test.Includes("live:1") || test.Includes("") || test.IsAll() || test.Tenant() != "" {
		t.Errorf("%+v matches the wrong tenants", test)
	}
	if !All().Covers(test) || !test.Covers(Only("test:1")) || test.Covers(All()) || Only("test:").Covers(test) {
		t.Error("a scope covers a wider one, or not a narrower one")
	}
	for prefix, want := range map[string]Scope{"": test, "te": test, "test:e": Prefixed("test:e"), "live:": {}} {
		if got := test.Within(prefix); got != want {
			t.Errorf("within %q: %+v", prefix, got)
		}
	}
	for _, s := range []Scope{All(), test, Only("test:"), Only("a*")} {
		if got := Decode(s.Encode()); got != s {
			t.Errorf("%+v came back as %+v", s, got)
		}
	}
}
