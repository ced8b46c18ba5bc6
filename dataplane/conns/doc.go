// Package conns is the one way for a node to get a connection to a tenant's server.
// Webhooks, OAuth token requests and queue destinations all use the same Pool.
//
// # The problem
//
// Tenants choose the servers, and share the node's descriptors and CPU. A TLS handshake costs as much as many
// requests, so connections must be kept and reused. A limit means something only if every protocol is held to it.
//
// # Invariants
//
//  1. Every connection comes from package dial, which connects only to addresses that the guard approved.
//  2. At most MaxConns connections are being opened, in use or idle.
//  3. Nobody waits for a connection. At the limit, Open closes the connection that has been idle for the longest
//     (a queue's, if queues keep more than their share idle), or else fails with a local fault. So users of the pool
//     cannot deadlock, whatever they hold.
//  4. At most MaxHandshakes TLS handshakes compute at once, and tenants take turns. A handshake that waits for its
//     peer holds no slot, and the wait for a slot does not count toward the attempt's timeout.
//  5. Connections and TLS sessions are shared only by endpoints with the same Identity.
//  6. A connection has one user at a time, which may put several HTTP/2 requests on it.
//     It is not reused past MaxAge, or from a source address
//     that is no longer published.
//
// # Steps
//
//	Take ---- an idle connection of the route ---------------+--> use --> Release (to the idle list)
//	  \                                                      |        \-> Close
//	   none: Go --> Open: make room, dial, TLS handshake ----+
//
// Take and Release are the warm path: each locks only its origin's shard, and neither allocates nor blocks.
// Open blocks, so it runs in a goroutine that Go starts. Conn.Complete then adds to the attempt's result what the
// connection knows, including whether a failure was the fault of a proxy.
//
// Each connection has one deadline, at which the pool closes it: its attempt's while it is in use, and else the end of
// its idle time.
//
// A new connection blocks on reads and writes, like any net.Conn. A user with a poller of its own calls Conn.Adopt.
//
// Failures are returned as a model.Result, with a message that tells the endpoint's owner what to fix.
package conns
