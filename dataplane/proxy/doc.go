// Package proxy is a forward proxy, for CONNECT and plain HTTP, on the dialer that webhooks use.
//
// Each request gets one decision, which is logged in one line:
//
//	identify the client -> parse the destination -> check the rules -> reserve a session -> guard and dial
//
// A denial is a 407 with X-Smokescreen-Error, as clients of Stripe's Smokescreen
// expect. A destination that cannot be reached is a 502 or a 504, and a fault of
// the proxy's own a 503. No line or answer holds a path, a query or a password.
//
// A connection carries one request. net/http parses it, but its server is left
// out: a tunnel would pay for buffers and a goroutine that it has no use for.
//
// A tunnel reads only as fast as its other end takes the bytes, and holds no
// buffer while it is idle. It sees nothing of the TLS inside it.
package proxy
