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
