// Package source is how every reader of events sees the topics that a platform
// owns: what their records mean, and where reading them begins.
//
// Where a topic begins is chosen once, and written to the starts topic. The first
// choice there wins, so it holds for every process and consumer group, however
// many start together and whatever they are told later.
//
// Limits: a choice cannot be changed, short of deleting the starts topic.
// Nothing here creates a platform's topic.
package source
