//go:build !race

package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hooklane/internal/testutil/cqltest"
	"hooklane/internal/testutil/pgtest"
)

// TestUpgrade lets each past release store all that it can, replaces its processes with the present code under load,
// and checks that nothing is lost or changed. It uses only flags, HTTP and the public topics, which all releases share.
func TestUpgrade(t *testing.T) {
	for _, release := range pastReleases(t) {
		t.Run(release.name, func(t *testing.T) {
			t.Parallel()
			binary := release.build(t)

			t.Run("one machine", func(t *testing.T) {
				in := &installation{site: briskSite(t), oldBinary: binary}
				in.add("api,node,recorder", in.dataDir)
				in.checkUpgrade()
			})
			// In the order of docs/operations/deploying.md.
			t.Run("PostgreSQL", func(t *testing.T) {
				in := newClusterInstallation(t, binary, "node", "node", "api", "api", "recorder")
				in.checkUpgrade()
			})
			// Helm rolls all roles at once, so a new API can also meet old nodes and an old recorder.
			t.Run("Cassandra", func(t *testing.T) {
				history := cqltest.URL(t)
				in := newClusterInstallation(t, binary, "api", "node", "recorder", "api", "node")
				in.flags = append(in.flags, "--history", history)
				in.checkUpgrade()
			})
		})
	}
}

// installation is the processes of one Hooklane, in the order in which they are upgraded.
type installation struct {
	*site
	cluster   *cluster // nil on one machine
	oldBinary string
	processes []*installedProcess
}

// installedProcess keeps its flags and its data dir from one release to the next.
type installedProcess struct {
	*child
	roles, dataDir string
	ops            string
	api            atomic.Pointer[string] // nil unless it is listening for the API
}

func newClusterInstallation(t *testing.T, oldBinary string, roles ...string) *installation {
	c := newCluster(t)
	c.giveKeys()
	c.flags = append(c.flags, "--database", pgtest.URL(t))
	in := &installation{site: c.site, cluster: &c, oldBinary: oldBinary}
	for _, role := range roles {
		in.add(role, t.TempDir())
	}
	return in
}

func (in *installation) add(roles, dataDir string) {
	in.processes = append(in.processes, &installedProcess{roles: roles, dataDir: dataDir})
}

func (in *installation) checkUpgrade() {
	in.flags = append(in.flags, "--failing-after", "1s")
	for _, p := range in.processes {
		in.launch(p, in.oldBinary)
	}
	for _, p := range in.processes {
		in.awaitReady(p.ops)
	}
	if in.cluster == nil {
		in.adminKey = strings.TrimSpace(readText(in.t, in.dataDir+"/admin.key"))
	}

	checks := []func(){
		in.storeEndpoints(), in.storeKeys(), in.storeDeadLetters(), in.storeWaitingRetries(), in.storeDeletedTenant(),
		in.storeTenantWithoutEndpoints(),
	}
	var shown []shownAnswer
	eventually(in.t, "the old release's answers to stay the same", func() bool {
		shown = in.readEverything()
		return len(changedAnswers(shown)) == 0
	})
	in.note(fmt.Sprint("the old release has given ", len(shown), " answers"))
	load := in.startLoad()
	for _, p := range in.processes {
		load.awaitProgress()
		p.api.Store(nil)
		p.stop()
		in.launch(p, "")
		in.awaitReady(p.ops)
		in.note("upgraded " + p.roles)
		load.checkANewEndpoint()
	}
	if in.cluster != nil {
		in.grow()
	}
	load.awaitProgress()
	load.stop()
	in.note(fmt.Sprint(len(load.acceptedIDs()), " events were accepted during the upgrade"))

	for _, change := range changedAnswers(shown) {
		in.t.Error(change)
	}
	for _, check := range checks {
		check()
	}
	load.check()
	for _, p := range in.processes {
		p.stop() // fails too if it has exited by itself
	}
}

// grow moves most of what the old release has stored to new partitions.
func (in *installation) grow() {
	operator := in.admin("")
	in.poll("the growth to be taken", func() bool { // once the last node has reported
		status, _, _ := operator.try(0, http.MethodPost, "/v1/partitions/grow", `{"partitions":16}`)
		return status == http.StatusAccepted
	})
	operator.await("/v1/partitions", "settled", "true")
	in.note("grown")
}

// note logs a step with its time, so that a failure can be placed in the processes' logs.
func (in *installation) note(step string) {
	in.t.Helper()
	in.t.Log(time.Now().Format(time.TimeOnly), step)
}

// launch starts p from a binary, or from the present code if that is empty, and waits until it listens.
func (in *installation) launch(p *installedProcess, binary string) {
	in.t.Helper()
	flags := slices.Concat(in.flags, []string{"--roles", p.roles, "--data-dir", p.dataDir})
	if binary == "" {
		p.child = spawn(in.t, hooklane(in.t, flags...))
	} else {
		p.child = spawn(in.t, command(in.t, binary, flags...))
	}
	addresses := p.await(`msg=listening (?:api=(\S+) )?ops=(\S+)\n`)
	p.ops = "http://" + addresses[1]
	if addresses[0] != "" {
		p.api.Store(new("http://" + addresses[0]))
	}
}

// apiURL picks a replica that is up, as a load balancer does. Each turn has another one. It returns "" if all are down.
func (in *installation) apiURL(turn int) string {
	var up []string
	for _, p := range in.processes {
		if url := p.api.Load(); url != nil {
			up = append(up, *url)
		}
	}
	if len(up) == 0 {
		return ""
	}
	return up[turn%len(up)]
}

// admin calls the API with the admin key, for a tenant unless that is empty.
func (in *installation) admin(tenant string) apiCaller {
	caller := apiCaller{in: in, header: http.Header{"Authorization": {"Bearer " + in.adminKey}}}
	if tenant == "" {
		return caller
	}
	return caller.with("Hooklane-Tenant", tenant)
}
