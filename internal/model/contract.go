package model

import (
	"errors"
	"regexp"
	"strings"
	"time"
)

// NoticeHeader carries a delivery's Notice.
const NoticeHeader = "X-Webhook-Deprecation-Notice"

// Date is a day, written as 2026-11-02, so dates compare as text. Empty means none.
type Date string

var dateForm = regexp.MustCompile(`^(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?:[T ]00:00(?::00(?:\.0+)?)?Z?)?$`)

// ParseDate reads the spellings that start with the year. The others are ambiguous.
func ParseDate(text string) (Date, error) {
	day, err := time.Parse("2006 1 2", dateForm.ReplaceAllString(strings.ToUpper(strings.TrimSpace(text)), "$1 $2$4 $3$5"))
	if err != nil {
		return "", errors.New("must be a date that starts with the year, such as 2026-11-02")
	}
	return Date(day.Format(time.DateOnly)), nil
}

// EventType is an entry of the operator's catalog.
type EventType struct {
	Name        string    `json:"name"`
	Description string    `json:"description,omitempty"`
	Validate    bool      `json:"validate,omitempty"` // an event that breaks its version's schema is refused
	Sunset      Date      `json:"sunset,omitempty"`   // it is deprecated, and support ends then
	Versions    []Version `json:"versions,omitempty"` // oldest first

	// These only say how the catalog shows it. Its events are sent all the same.
	Deprecated   bool     `json:"deprecated,omitempty"`    // with no Sunset yet
	Archived     bool     `json:"archived,omitempty"`      // tenants do not see it
	FeatureFlags []string `json:"feature_flags,omitempty"` // if any, only a portal session with one of them sees it
	Group        string   `json:"group,omitempty"`

	// These are zero if version 1 did it.
	Created Millis `json:"created,omitempty"`
	Updated Millis `json:"updated,omitempty"`
}

// Version is the shape of an event type's data from a date on. JSON is held as text, which keeps its bytes.
type Version struct {
	Date        Date   `json:"date"`
	Name        string `json:"name,omitempty"` // such as "1"; Svix's API shows it in place of the date
	Description string `json:"description,omitempty"`
	Schema      string `json:"schema,omitempty"`
	Example     string `json:"example,omitempty"`
	Steps       []Step `json:"steps,omitempty"`    // they turn it into the version before
	Withheld    int    `json:"withheld,omitempty"` // the percentage of unpinned endpoints that do not get it yet
	Sunset      Date   `json:"sunset,omitempty"`
	Since       Millis `json:"since,omitempty"` // when it was added, if it then succeeded another
}

// StepOp is what a Step does.
type StepOp string

// The operations of a step. The values are stored.
const (
	StepRename  StepOp = "rename"
	StepMove    StepOp = "move"
	StepRemove  StepOp = "remove"
	StepDefault StepOp = "default"
)

// Step is one change to an event's data.
type Step struct {
	Op    StepOp `json:"op"`
	Path  string `json:"path"`
	To    string `json:"to,omitempty"`    // of rename, a name; of move, a path
	Value string `json:"value,omitempty"` // of default
}

// PayloadFormat is how an endpoint wants its events, if not as they come.
type PayloadFormat struct {
	Version Date     `json:"version,omitempty"` // its pin
	Thin    bool     `json:"thin,omitempty"`
	Fields  []string `json:"fields,omitempty"`
	Filter  string   `json:"filter,omitempty"`

	// At most one of these is set. They apply last, at each attempt.
	CloudEvents bool   `json:"cloudevents,omitempty"`
	Template    string `json:"template,omitempty"`
}
