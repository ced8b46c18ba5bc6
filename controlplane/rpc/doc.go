// Package rpc serves hooklane.v1.WebhookService over gRPC, gRPC-Web and Connect.
//
// It decides nothing. Each call is converted to the input of one method of package service, so credentials, limits,
// idempotency and the audit log are the same as in the REST API. The JSON in an event is copied, and never decoded.
//
// No message is read before its caller is admitted, and the bytes in hand are bounded, for each tenant and in all.
// A stream stores one batch at a time, and answers the batch only when it is durable.
package rpc
