// Package resolver turns an endpoint's URL into addresses that may be dialled.
//
// ParseURL accepts only URLs that mean the same to every reader. A Guard says
// which addresses are off limits. A Resolver looks a name up, shows every answer
// to the guard, and returns them as Approved, a type that no other package can
// fill. A dialer that takes only that type dials the very address that was
// checked, whatever the name points to by then.
//
// There are three kinds of failure. ErrBlocked is the guard's verdict.
// ErrUnavailable is a local fault. Any other error is the name's fault, and is worded for the
// person who can fix it. A name that gets no usable reply is blamed only if a
// server then answers a question about the root zone, which it always has in its cache.
//
// A name that is in use is looked up again in the last fifth of its TTL, so that
// nobody waits for it. While our servers are down, its last addresses are used past their TTL.
//
// Names are absolute: search domains are never tried. The servers must be
// recursive and interchangeable, and are trusted to validate DNSSEC. resolv.conf
// is read once; a change to the hosts file shows as cached answers expire.
package resolver
