package model

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json" // encoding/json/v2 before Go 1.27; it reads in under half the time
	"github.com/go-json-experiment/json/jsontext"
)

// ErrVersion marks a record in a format that this build cannot read. It is not
// damage: a newer build wrote it, so a reader stops rather than skip it.
var ErrVersion = errors.New("unknown format version")

func versionError(what string, version int) error {
	return fmt.Errorf("%s: %w %d; run a newer Hooklane", what, ErrVersion, version)
}

// versionedJSON is a record in JSON, whose member "v" is its format version.
type versionedJSON interface{ formatVersion() int }

// jsonVersion is embedded in each versionedJSON.
type jsonVersion struct {
	Version int `json:"v"`
}

func (v jsonVersion) formatVersion() int { return v.Version }

// decodeJSON tells a record of another version from a damaged one.
func decodeJSON(what string, version int, value []byte, into versionedJSON) error {
	err := json.Unmarshal(value, into, jsontext.AllowInvalidUTF8(true))
	found := into.formatVersion()
	if err != nil {
		// A new version may change any field's type, and so end the reading before "v".
		var head jsonVersion
		_ = json.Unmarshal(value, &head, jsontext.AllowInvalidUTF8(true)) // zero if there is none
		found = head.Version
	}
	switch {
	case found <= 0:
		return fmt.Errorf("%s is damaged: it has no version", what)
	case found != version:
		return versionError(what, found)
	case err != nil:
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
