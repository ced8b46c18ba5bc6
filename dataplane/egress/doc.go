// Package egress sends signed webhooks over HTTP/1.1 or HTTP/2, and gets the OAuth 2 tokens that some of them need.
//
// It promises that:
//
//  1. Send never blocks, and is answered by exactly one Report.
//  2. Every connection comes from a conns.Pool, and so has passed the guard and counts toward the node's limits.
//  3. An HTTP/1.1 request that waits for its response holds no goroutine. A goroutine is used to open a connection,
//     to write what the socket cannot take at once, and to read any response but a plain success.
//  4. Whatever a peer sends or withholds, it costs bounded time and memory.
//  5. No message holds the path, the query or a header of the request, or a credential.
//
// The pool dials and does the TLS handshake on Go's own poller, which reads only when asked to.
// The socket then moves to netpoll, which has a poller for each core:
//
//	Client.Send -> Pool.Take or Pool.Open -> conn.send -> crypto/tls -> socket -> netpoll
//	Report <------ Conn.Release <- conn.finish <- reader <- crypto/tls <- socket <- netpoll
//
// A poller itself decrypts and parses a plain success that has arrived whole, as nearly all do over TLS. For anything else it
// hands the reading over to a goroutine, which may wait for the peer, and which hands it back when no input is left.
//
// netpoll's settings and pollers belong to the process. The first New sets them up, and they outlive every Client.
//
// HTTP/2 costs more CPU, so an endpoint gets it only once its server has refused HTTP/1.1. Each such request has
// a goroutine, and shares a connection that blocks with the endpoint's others (http2.go).
//
// The package follows no redirect and does not pipeline.
package egress
