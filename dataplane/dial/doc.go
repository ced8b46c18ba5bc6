// Package dial makes every connection that a tenant has a say in: for a node's
// conns.Pool, and for the tunnels of the proxy.
//
// It promises that:
//
//  1. Only an address that the guard approved is dialled, or named to a proxy.
//  2. With sources given, a connection leaves from one of them or not at all. With
//     a list published, it leaves from an address on that list.
//  3. An error tells whose fault a failure is. An error that wraps ErrLocal says nothing about the destination.
//
// A name is resolved once, and its addresses are raced:
//
//	Dial -> resolver, guard -> race -> from a source
//	                               \-> through a proxy
package dial
