package sites

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestPacketsAreDelayedAndDropped(t *testing.T) {
	if !IsIsolated() {
		again := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		output, err := again.CombinedOutput()
		if errors.Is(err, os.ErrPermission) || strings.Contains(string(output), "--- SKIP") {
			t.Skip(ErrUnavailable)
		} else if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	const roundTrip = 30 * time.Millisecond
	network, err := Open(roundTrip, "here", "there")
	if errors.Is(err, ErrUnavailable) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	defer network.Close()

	// Nothing listens there, so its kernel answers with a refusal.
	there := network.Sites[1]
	began := time.Now()
	if _, err := net.DialTimeout("tcp", there.Address.String()+":80", time.Minute); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %v, want a refusal", err)
	} else if took := time.Since(began); took < roundTrip {
		t.Errorf("the refusal took only %v", took)
	}
	there.Cut(true)
	if _, err := net.DialTimeout("tcp", there.Address.String()+":80", 10*roundTrip); !os.IsTimeout(err) {
		t.Errorf("got %v across the cut", err)
	}
}
