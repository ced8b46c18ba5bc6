package portal

// Two people may have an endpoint's settings open. So a form carries a digest of each field as it was
// shown, and a save sends only the fields that its own visitor has edited.

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Digests returns what the form's field "shown" holds.
func (s settings) Digests() string {
	digests := url.Values{}
	for name := range s {
		digests.Set(name, s.digest(name))
	}
	return digests.Encode()
}

func (s settings) digest(name string) string {
	text := strings.ReplaceAll(s[name], "\r\n", "\n")
	if name == "description" { // its input drops line ends
		text = strings.NewReplacer("\r", "", "\n", "").Replace(text)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text)))
}

// editedSettings returns the stored settings with the visitor's edits. The error
// names the edited fields that someone else has changed since the form was shown.
func (v *visit) editedSettings(stored settings) (settings, error) {
	typed := v.typedSettings()
	shown, _ := url.ParseQuery(v.field("shown")) // a field without a digest counts as shown as it is stored
	var clashes []string
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		switch was := shown.Get(name); {
		case was == typed.digest(name):
			typed[name] = stored[name]
		case was != "" && was != stored.digest(name) && typed[name] != stored[name]:
			clashes = append(clashes, name)
		}
	}
	if clashes == nil {
		return typed, nil
	}
	var changes []string
	for _, name := range clashes {
		changes = append(changes, fmt.Sprintf("%s is now “%s”", fieldLabel(name), stored[name]))
	}
	return typed, &problem{status: http.StatusConflict, Field: clashes[0], Message: "Nothing was saved, " +
		"because someone else has changed the same settings since you opened this page. " +
		english.WordSeries(changes, "and") + ". To replace that with what you typed, save again."}
}
