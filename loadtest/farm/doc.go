// Package farm plays the receivers of a load run: any number of HTTPS endpoints
// behind one port, each with its own host name, secret and behaviour.
//
// Serve runs in a process of its own, so that its CPU is not counted as anyone
// else's. A Client steers it over a pair of pipes, or over TCP on another machine, and is told of every request.
// The farm shares no code with the service's signer or its HTTP client. To leave
// the cores to the service, it reads only as much HTTP/1.1 as a webhook needs.
package farm
