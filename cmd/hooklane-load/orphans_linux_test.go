package main

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestChildrenDieWithTheParent(t *testing.T) {
	t.Parallel()
	cmd := command(t, "steady --duration=1m --rate=1 --endpoints=1")
	stderr, err := cmd.StderrPipe()
	if err != nil || cmd.Start() != nil {
		t.Fatal("it did not start", err)
	}
	for lines := bufio.NewScanner(stderr); lines.Scan() && !strings.Contains(lines.Text(), "msg=ready"); {
		t.Log(lines.Text())
	}
	var children []string
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, stat := range stats {
		if state, parent := stateOf(stat); state != "" && parent == cmd.Process.Pid {
			children = append(children, stat)
		}
	}
	if err := cmd.Process.Kill(); err != nil || cmd.Wait() == nil || len(children) != 2 {
		t.Fatalf("children %v: %v", children, err)
	}
	deadline := time.Now().Add(time.Minute)
	for _, stat := range children {
		for state, _ := stateOf(stat); state != "" && state != "Z"; state, _ = stateOf(stat) {
			if time.Now().After(deadline) {
				t.Fatalf("%s is in state %s", stat, state)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// stateOf returns no state for a process that has gone.
func stateOf(stat string) (state string, parent int) {
	text, _ := os.ReadFile(stat)
	_, _ = fmt.Sscan(string(text[strings.LastIndex(string(text), ")")+1:]), &state, &parent)
	return state, parent
}
