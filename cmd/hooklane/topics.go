package main

import (
	"fmt"

	"hooklane/cmd/hooklane/internal/datadir"
)

// place says where the topics are. Brokers' addresses are left out, since they change.
func (f streamFlags) place() string {
	if len(f.Brokers) == 0 {
		return fmt.Sprintf("without --brokers and with --topic-prefix %q", f.TopicPrefix)
	}
	return fmt.Sprintf("with --brokers and --topic-prefix %q", f.TopicPrefix)
}

// checkTopics refuses other topics than the data dir was used with. A process
// that lost its --brokers would otherwise look well, and deliver nothing.
func checkTopics(dir *datadir.Dir, f streamFlags) error {
	if dir == nil || !dir.Has(topicsFile) {
		return nil
	}
	before, err := dir.ReadLine(topicsFile)
	if err != nil || before == f.place() {
		return err
	}
	return fmt.Errorf("the data dir was used %s, and events left on those topics would never be sent: "+
		"start as before, use another --data-dir, or delete %s to move to new topics", before, dir.Path(topicsFile))
}

func noteTopics(dir *datadir.Dir, f streamFlags) error {
	if dir == nil || dir.Has(topicsFile) {
		return nil
	}
	return dir.WriteLine(topicsFile, f.place())
}
