package model

import (
	"regexp"
	"strings"
)

// An id of Svix's API is a prefix and 27 letters or digits. Svix's own ids begin with the time, so their first
// character has been 1 or more since 2018. Hooklane's are a 0 and a ULID, so that each kind is told from the other.

// The prefixes of Svix's ids.
const (
	ApplicationPrefix  = "app_"
	MessagePrefix      = "msg_"
	SvixEndpointPrefix = "ep_"

	// OwnSvixMark follows the prefix in an id that Hooklane has made.
	OwnSvixMark = "0"
	// ExampleMessagePrefix starts the id of a message that is only an example.
	ExampleMessagePrefix = MessagePrefix + OwnSvixMark + "example"

	svixIDChars = 27
)

var alphanumeric = regexp.MustCompile(`^[0-9A-Za-z]*$`)

// IsSvixID reports whether a text has the form of Svix's ids with a prefix.
func IsSvixID(prefix, text string) bool {
	rest, found := strings.CutPrefix(text, prefix)
	return found && len(rest) == svixIDChars && alphanumeric.MatchString(rest)
}

// AsExampleID returns a message's id with ExampleMessagePrefix in place of its start.
func AsExampleID(messageID string) string {
	return ExampleMessagePrefix + messageID[len(ExampleMessagePrefix):]
}
