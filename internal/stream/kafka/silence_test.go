package kafka

import (
	"context"
	"net"
	"testing"
	"time"
)

// overdue is a context in the moment between its deadline and the firing of its timer.
type overdue struct{ context.Context }

func (overdue) Deadline() (time.Time, bool) { return time.Unix(1, 0), true }

func TestADialThatTimesOutIsSilence(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if err := (access{}).ping(overdue{t.Context()}, listener.Addr().String()); !isSilence(err) {
		t.Errorf("got %v", err)
	}
}
