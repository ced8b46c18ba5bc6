// Package shared stores the settings that one role has and the others must know.
//
// Nodes and recorders declare their settings on the starts topic, so that needs only
// the broker. Every process follows that topic. The API, the recorder and a rewind use
// what the nodes have declared, whatever flags they were given themselves.
//
// # Changing a setting
//
// In a rolling restart two declarations are true at once, and nobody sees the last process with the old settings stop.
// So while the processes of a role disagree, each renews its declaration, in numbered rounds. A declaration that has
// missed a few rounds has expired. Once a single declaration is left, nothing more is written, and it holds for good,
// also while no process runs. No clocks are compared.
//
// Until then, the topics of all declarations that have not expired are read. Where they conflict,
// the declaration that a process was started with last wins.
//
// Letting the last start replace what was stored would be simpler. But one node that
// was started without --events-topic would then stop the history of topics that all
// the others go on reading.
//
// Limits: the topic keeps one small record for each distinct declaration, for good,
// since older releases cannot read a tombstone there.
package shared
