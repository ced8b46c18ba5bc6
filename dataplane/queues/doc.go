// Package queues puts deliveries on a tenant's own queue: a Kafka topic, an SQS
// queue, an EventBridge bus or a Pub/Sub topic.
//
// It promises that:
//
//  1. Send never blocks, and is answered by exactly one Report.
//  2. Every connection comes from a conns.Pool, and so has passed the guard and counts toward the node's limits.
//  3. Only the destination's credentials are used. Nothing here reads the
//     environment, a file or a metadata service, and no result holds a credential.
//  4. Whatever a peer sends or withholds, it costs bounded time and memory.
//  5. A result reads as a webhook's would: 200 if the queue has the message, and 429
//     if it is throttled. A message that it can never take has FaultUnfit.
//  6. Each message has a result of its own, and none fails because another in its request is invalid.
//
// An attempt is one message, and the lanes alone decide when it starts. Attempts that start together share a request
// (gather.go), which has a connection and a goroutine of its own (batch.go). Nothing is held back for a response
// to another request, and nothing is retried later.
//
// Of the services' libraries, only the signer, SASL and the codecs are used:
//
//   - A kgo.Client for each endpoint would buffer, retry and keep goroutines and
//     connections of its own, and decodes metadata by the lengths that a broker claims.
//   - The clients of AWS and Google keep connections in pools of their own, which
//     the node could not count, retire or restrict to the published addresses.
//   - Connect's gRPC client gives a 429 the code of an outage, and its own limit on
//     an answer's size that of a throttle. Pub/Sub's REST API would need no gRPC,
//     but Google's test server does not speak it.
package queues
