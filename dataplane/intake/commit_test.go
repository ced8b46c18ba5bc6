package intake

import (
	"context"
	"testing"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

func TestEventsAreRoutedWhileACommitHangs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.subscribe("we_a", "*")
	hanging, release := make(chan struct{}), make(chan struct{})
	r.Stream.BeforeCommit(func(context.Context) {
		r.Stream.BeforeCommit(nil)
		close(hanging)
		<-release
	})
	r.start()
	defer close(release)
	r.publish(eventOf("a", "t"))
	<-hanging
	// One at a time, since the offsets of a batch are noted only after it is routed.
	for i, id := range []string{"b", "c"} {
		r.publish(eventOf(id, "t"))
		streamtest.Read(t, r.Stream, r.Names.Deliveries, i+2)
	}
}

// The stored commit has the lost log's epoch, so the next owner would route the new records again.
func TestAnOffsetIsCommittedAgainAfterTheLogLostItsEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	in := New(r.config())
	catalogtest.Start(t, in.writer.run)
	commits := &checkpoints{backlog: in.backlog, writer: in.writer, work: t.Context()}
	id := stream.Partition{Topic: r.Names.Events}
	for _, first := range []int64{0, 8} {
		in.backlog.advance(map[stream.Partition]*partitionFetch{id: {partition: in.backlog.partitionAt(id, first), next: 10}})
		progress := commits.Uncommitted()
		if progress.Offsets[id] != 10 {
			t.Errorf("after reading from offset %d, the progress is %v", first, progress)
		}
		commits.Confirm(progress)
		if again := commits.Uncommitted(); len(again.Offsets) > 0 {
			t.Errorf("%v is committed twice", again)
		}
	}
}
