package shared

import (
	"cmp"
	"maps"
	"slices"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"hooklane/internal/model"
)

// expiryRounds is how many rounds a declaration may be behind the newest, and still count.
const expiryRounds = 4

// Node is what a node declares.
type Node struct {
	Topics         []Topic        `json:"topics,omitempty"`
	MaxEventBytes  int            `json:"max_event_bytes"`
	RetryWindow    model.Duration `json:"retry_window"`
	MaxConcurrency int            `json:"max_concurrency"`
}

// Topic is an external topic that a node reads.
type Topic struct {
	Definition string   `json:"definition"` // as in --events-topic
	Identities []string `json:"identities"` // that it had when it was first read, and has now
}

// Recorder is what a recorder declares.
type Recorder struct {
	History      string         `json:"history"` // the kind of store; never its URL, which may hold a password
	KeepAttempts model.Duration `json:"keep_attempts"`
	KeepPayloads model.Duration `json:"keep_payloads"`
}

// Settings are the settings of one role: exactly one field is set.
type Settings struct {
	Node     *Node     `json:"node,omitempty"`
	Recorder *Recorder `json:"recorder,omitempty"`
}

// role is empty for a record that is no declaration.
func (s Settings) role() string {
	switch {
	case s.Node != nil:
		return "node"
	case s.Recorder != nil:
		return "recorder"
	}
	return ""
}

// key is the same for all processes that have the same settings.
func (s Settings) key() string {
	text, _ := json.Marshal(s) // of strings and numbers
	return "1/settings/" + s.role() + "/" + model.DeriveID("", string(text))
}

// declaration is a record of the starts topic. To a reader of starts, it is the start of a topic with no name.
type declaration struct {
	Version int `json:"v"`
	Settings
	Generation int64 `json:"generation"` // above all others of its role, when a process last started with it
	Round      int64 `json:"round"`

	key  string
	seen time.Time // when this process read it
}

const declarationVersion = 1

// declarations holds the latest record of each key.
type declarations map[string]declaration

// of returns a role's declarations, the highest generation first.
func (all declarations) of(role string) []declaration {
	found := slices.DeleteFunc(slices.Collect(maps.Values(all)), func(d declaration) bool { return d.role() != role })
	slices.SortFunc(found, func(a, b declaration) int {
		return cmp.Or(cmp.Compare(b.Generation, a.Generation), cmp.Compare(a.key, b.key))
	})
	return found
}

// newest returns the highest generation and round of a role.
func (all declarations) newest(role string) (generation, round int64) {
	for _, d := range all.of(role) {
		generation, round = max(generation, d.Generation), max(round, d.Round)
	}
	return generation, round
}

// current leaves out the declarations that have expired.
func (all declarations) current(role string) []declaration {
	_, round := all.newest(role)
	return slices.DeleteFunc(all.of(role), func(d declaration) bool { return d.Round < round-expiryRounds })
}

// atStart returns what a process that starts with some settings writes.
func (all declarations) atStart(s Settings) declaration {
	generation, round := all.newest(s.role())
	return declaration{Version: declarationVersion, Settings: s, Generation: generation + 1, Round: round}
}

// renewal returns what a running process must write now, if anything. A round begins only
// an interval after the last record of that key, however many processes share it.
func (all declarations) renewal(s Settings, now time.Time, interval time.Duration) (d declaration, due bool) {
	d, stored := all[s.key()]
	if !stored {
		return all.atStart(s), true
	}
	current := all.current(s.role())
	counts := slices.ContainsFunc(current, func(c declaration) bool { return c.key == d.key })
	if counts && (len(current) == 1 || now.Sub(d.seen) < interval) {
		return d, false
	}
	_, round := all.newest(s.role())
	d.Round = max(d.Round+1, round)
	return d, true
}
