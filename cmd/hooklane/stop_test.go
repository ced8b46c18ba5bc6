package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

func TestKillUnderLoadLosesNothing(t *testing.T) { killUnderLoad(briskSite(t), 20) }

// Each kill costs a session timeout here, and brokers allow none under 6 s by default.
func TestKillUnderLoadLosesNothingOnBrokers(t *testing.T) {
	c := newCluster(t)
	c.flags = append(c.flags, "--session-timeout", "6s")
	killUnderLoad(c.site, 2)
}

func killUnderLoad(s *site, kills int) {
	const writers = 8
	t := s.t
	r := s.start().newReceiver()
	s.register(r)
	requests := 0
	r.answerWith(func(w webhook) int { // some fail, so that kills also hit the retry log
		if requests++; requests%10 == 0 && w.attempt == "1" {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})

	var accepted []string
	random := rand.New(rand.NewPCG(1, 2))
	for round := range kills {
		// Delivery has begun before the load does, or early kills would find it idle.
		opener := fmt.Sprint("opener-", round)
		s.publish(opener)
		r.awaitDelivered(opener)

		var load sync.WaitGroup
		var count atomic.Int64
		ids := make([][]string, writers)
		for writer := range writers {
			load.Go(func() {
				for n := 0; ; n++ {
					id := fmt.Sprintf("evt-%d-%d-%d", round, writer, n)
					status, answer, err := s.request(http.MethodPost, s.api+"/v1/events", sampleEvent(id))
					if status != http.StatusAccepted {
						if err == nil {
							t.Errorf("%s got %d %s", id, status, answer)
						}
						return
					}
					ids[writer] = append(ids[writer], id)
					count.Add(1)
				}
			})
		}
		enough := 50 + random.Int64N(300)
		eventually(t, "load", func() bool { return count.Load() >= enough })
		s.kill()
		load.Wait()
		for _, some := range ids {
			accepted = append(accepted, some...)
		}
		s.start()
	}
	r.awaitDelivered(accepted...)
	t.Logf("%d events were accepted and arrived", len(accepted))
}

func TestStopDoesNotWaitForAHangingReceiver(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	endpoint := s.register(r)
	// With its longest timeout, an attempt cannot end by itself before the stop does.
	s.expect(http.StatusOK, http.MethodPatch, s.api+endpoint, `{"timeout":"30s"}`)
	r.answerAll(hang)
	ids := eventIDs(20) // some in flight, the rest queued
	s.publish(ids...)
	r.await(ids[0], hang)
	s.stop()

	r.answerAll(http.StatusOK)
	s.start()
	r.awaitDelivered(ids...)
	if again := r.await(ids[0], http.StatusOK); again.attempt != "1" {
		t.Errorf("the attempt that the stop cut short was counted: the next is number %s", again.attempt)
	}
}

// beginPublish returns once the API is waiting for the event's body.
func (s *site) beginPublish(id string) (finish func() (status int)) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.api, "http://"))
	must(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	answers := bufio.NewReader(conn)
	send := func(text string) int {
		_, err := conn.Write([]byte(text))
		must(s.t, err)
		resp, err := http.ReadResponse(answers, nil)
		must(s.t, err)
		defer resp.Body.Close()
		return resp.StatusCode
	}
	head := "POST /v1/events HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer %s\r\nHooklane-Tenant: %s\r\n" +
		"Content-Length: %d\r\nExpect: 100-continue\r\n\r\n"
	if status := send(fmt.Sprintf(head, s.adminKey, testTenant, len(sampleEvent(id)))); status != http.StatusContinue {
		s.t.Fatalf("got %d before the body", status)
	}
	return func() int { return send(sampleEvent(id)) }
}

func TestStopFinishesARequestInHand(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	s.register(r)
	finish := s.beginPublish("in-hand")
	s.terminate()
	s.await("stopping")
	if why := s.expect(http.StatusServiceUnavailable, http.MethodGet, s.ops+"/ready", ""); !strings.Contains(why, "stopping") {
		t.Errorf("/ready says %q", why)
	}
	if status := finish(); status != http.StatusAccepted {
		t.Errorf("the request got %d", status)
	}
	s.succeed()
	s.start()
	r.awaitDelivered("in-hand")
}

func TestASecondSignalExitsAtOnce(t *testing.T) {
	s := newSite(t).start()
	s.beginPublish("stalled")
	s.terminate()
	s.await("stopping")
	s.terminate()
	if status := s.wait(); status != 128+int(syscall.SIGTERM) {
		t.Errorf("exit status %d", status)
	}
}
