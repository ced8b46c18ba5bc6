// Package intake turns events into deliveries: one for each endpoint that subscribes, with the body to send.
//
// An event's offset is committed only after its deliveries are acknowledged. It is routed with every
// change that the API confirmed before it was published. A record that cannot be used goes to the dead
// topic with the reason, and blocks nothing. An event that repeats a recent one is routed once. That is
// best effort: each process remembers only what it routed itself, and only while it runs.
//
// # Sharing
//
// A partition is first in, first out, and one event can be a thousand times the work of the next. So no
// event may keep the ones behind it waiting:
//
//	                        within its tenant's share
//	events --> readers ------------------------------------> writer --> deliveries
//	(by partition) |                                           ^
//	               +--> backlog: a queue for each tenant --> workers, by weight
//	                    and partition                        and within the window
//
// A reader routes an event at once if it is small, and its tenant's allowance or the node's spare capacity
// covers it (budget.go). Otherwise it defers the event, or what is left of it. From then until that queue
// is empty it defers all of the tenant's events in the partition, which keeps their order. Workers expand
// deferred events in slices of bounded cost, at the pace that dispatch takes them (package window).
//
// A deferred event stays where it is. Memory holds copies of the first ones, and the others are read from
// the topic again (reread.go). The group's commit stays at the first event that is not routed, and its
// bookmark says where reading goes on and which tenants are behind (checkpoint.go).
//
// Copying deferred events to a topic of their own was rejected. It writes a flood twice, it is one more
// queue in which a tenant waits behind another, and a node that takes over a partition would have to read
// all of it to learn who is behind.
package intake
