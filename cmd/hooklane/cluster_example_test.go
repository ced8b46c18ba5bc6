//go:build !race

package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"hooklane/internal/testutil/pgtest"
)

// The example is typed into one shell, as its reader would. The test stands in for the first step, which builds
// Hooklane and starts the servers. Beyond that, only the ports, the DNS server and the topics' prefix differ.
func TestTheExampleOfACluster(t *testing.T) {
	c := newCluster(t)
	needs(t, "openssl")
	steps := codeBlocks(t, "docs/operations/cluster.md", "A complete example", "sh")
	if len(steps) != 7 {
		t.Fatalf("the example has %d blocks of commands, not 7", len(steps))
	}
	configure, start, awaitNodes, publish, killNode, stop := steps[1], steps[2], steps[3], steps[4], steps[5], steps[6]

	d := newDesk(t, append(c.anyPorts(), "BROKERS="+c.brokers, "DATABASE="+pgtest.URL(t), "HOOKLANE_TOPIC_PREFIX="+c.prefix)...)
	term := openTerminal(d)
	term.enter(configure + start)
	receiverAddress := term.await(`url=http://(\S+) `)[0]
	apiAddress := awaitInFile(d, "api.log", `msg=listening api=(\S+) `)[0]
	term.enter("export HOOKLANE_API=http://" + apiAddress + "\n" + awaitNodes)
	// Killing node-1 proves nothing unless it has partitions.
	term.awaitPartitions("node-1", "2")

	term.enter(strings.ReplaceAll(publish, "127.0.0.1:9000", receiverAddress))
	term.await(verifiedOrder("A-17"))

	term.enter(killNode)
	term.await(verifiedOrder("A-18"))
	term.awaitPartitions("node-2", "4")

	term.enter(stop + "exit 0\n")
	term.succeed()
}

// verifiedOrder matches what the receiver prints for a correctly signed event of that order.
func verifiedOrder(order string) string {
	return `verified\n(?: +webhook-.*\n)+ +.*"data":\{"order":"` + order + `"\}`
}

// terminal is a shell that keeps its variables and background jobs between commands, and exits if a command fails.
type terminal struct {
	*child
	keyboard io.Writer
}

// The test binary, acting as hooklane, exits when its standard input ends, and a shell gives its background jobs an
// empty input. So ./hooklane is replaced by a script that reads from a pipe instead, which stays open until the test ends.
func openTerminal(d desk) terminal {
	self, err := os.Executable()
	must(d.t, err)
	program := filepath.Join(d.dir, "hooklane")
	must(d.t, os.Remove(program))
	must(d.t, os.WriteFile(program, []byte("#!/bin/sh\nexec '"+self+"' \"$@\" <&3\n"), 0o700))
	readEnd, writeEnd, err := os.Pipe()
	must(d.t, err)
	defer readEnd.Close()
	d.t.Cleanup(func() { writeEnd.Close() })

	cmd := d.script("exec sh -e")
	cmd.ExtraFiles = []*os.File{readEnd} // descriptor 3
	keyboard, err := cmd.StdinPipe()
	must(d.t, err)
	return terminal{spawn(d.t, cmd), keyboard}
}

func (term terminal) enter(commands string) {
	_, err := io.WriteString(term.keyboard, commands)
	must(term.t, err)
}

// awaitPartitions repeats the status command until it shows that the node owns so many partitions.
func (term terminal) awaitPartitions(node, count string) {
	term.t.Helper()
	row := "^" + node + " +[^ ]+ +[^ ]+ +" + count + " " // the columns are NODE, RELEASE, READY and PARTITIONS
	term.enter("until ./hooklane cluster status 2>&1 | grep -Eq '" + row + "'; do sleep 0.2; done\n")
	term.enter("echo " + node + " owns " + count + "\n")
	term.await(node + " owns " + count)
}

// awaitInFile waits until a file on the desk matches the pattern, and returns the pattern's groups.
func awaitInFile(d desk, name, pattern string) []string {
	d.t.Helper()
	var groups []string
	eventually(d.t, pattern+" in "+name, func() bool {
		text, _ := os.ReadFile(filepath.Join(d.dir, name)) // the shell may not have created the file yet
		groups = regexp.MustCompile(pattern).FindStringSubmatch(string(text))
		return groups != nil
	})
	return groups[1:]
}
