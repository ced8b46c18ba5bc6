// Package need decides what becomes of a test that lacks something outside Go.
package need

import (
	"os"
	"strings"
	"testing"
)

// Missing skips the test, or fails it if CI is true, where none may be left out.
func Missing(t testing.TB, advice string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(advice)
	}
	t.Skip(advice)
}

// Service returns the variable that deploy/dev/services sets for a service. An empty one is Missing.
func Service(t testing.TB, name, variable string) string {
	t.Helper()
	value := strings.TrimSpace(os.Getenv(variable))
	if value == "" {
		Missing(t, variable+` is not set; run: eval "$(deploy/dev/services start `+name+`)"`)
	}
	return value
}
