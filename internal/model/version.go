package model

import (
	"errors"
	"fmt"
)

// ErrVersion marks a record in a format that this build cannot read. It is not
// damage: a newer build wrote it, so a reader stops rather than skip it.
var ErrVersion = errors.New("unknown format version")

func versionError(what string, version int) error {
	return fmt.Errorf("%s: %w %d; run a newer Hooklane", what, ErrVersion, version)
}
