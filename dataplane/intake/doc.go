// Package intake turns events into deliveries: one for each endpoint that subscribes, with the body to send.
//
// # The problem
//
// A partition is first in, first out, and one event can be a thousand times the work of the next, since it may be
// large, go to many endpoints, or need filters. A tenant's flood must not hold up the other tenants in its partition.
//
// # Invariants
//
//   - An event's offset is committed only after its deliveries are acknowledged.
//   - An event is routed with every change that the API confirmed before the event was published.
//   - A tenant's events in one partition are routed in order.
//   - A record that cannot be used goes to the dead topic with the reason, and blocks nothing.
//   - A record whose schema cannot be fetched pauses its own topic, and no other.
//   - Memory is bounded, however many events are deferred.
//
// An event that repeats a recent event is routed once. That is best effort: each process remembers only what it
// routed itself, and only while it runs (repeats.go).
//
// # The steps
//
//		                        within its tenant's share
//		events --> readers ------------------------------------> writer --> deliveries
//		(by partition) |                                           ^
//		               +--> backlog: a queue for each tenant --> workers, by weight
//		                    and partition                        and within the window
//
//	 1. A stream.Consumer polls the topics of events (intake.go). After each fetch, intake waits until the catalog has
//	    read the config topic to its end, and then divides the fetch's partitions between the readers (reader.go).
//	 2. A reader parses and checks each event (router.go), and expands it: it makes a delivery for each endpoint that
//	    package routing selects (expansion.go).
//	 3. The reader does that at once if the event is small, and the tenant's allowance or the node's spare capacity
//	    covers the work (budget.go). Otherwise it defers the event, or what is left of it, to the backlog (backlog.go).
//	    Until that queue is empty, all of the tenant's events in the partition are deferred, which keeps their order.
//	 4. Workers expand deferred events in turns of bounded cost (worker.go, scheduler.go), at the pace that dispatch
//	    takes the deliveries (package window).
//	 5. A deferred event stays on its topic. Memory holds copies of each queue's first events (memory.go), and the
//	    others are read from the topic again (reread.go).
//	 6. One writer produces all the deliveries, in order (writer.go).
//	 7. The group's commit stays at the first event that is not routed. The commit's bookmark says where reading goes
//	    on, and which tenants have deferred events before that (checkpoint.go).
//
// # The design that was rejected
//
// Deferred events could be copied to a topic of their own. That writes a flood twice, it is one more queue in which
// a tenant waits behind another, and a node that takes over a partition would have to read all of that topic to
// learn which tenants are behind.
package intake
