package service

import "hooklane/controlplane/auth"

// Operation is what run needs to know of a use case.
type Operation struct {
	Name       string // in the audit log and in the OpenAPI document
	Permission auth.Permission
	traits     traits
}

type traits uint8

const (
	// usesBroker operations are refused at once while the broker is down.
	usesBroker traits = 1 << iota
	// storesResult operations return their first result when they are repeated with the same idempotency key.
	storesResult
	// usesHistory operations are refused if no history is kept.
	usesHistory
	// unmetered operations do not count toward the rate limit.
	unmetered

	reads   traits = 0
	changes        = usesBroker | storesResult
)

// StoresResult reports whether a repeat with the same idempotency key gets the first call's result.
// The other operations only read, or have the same effect when they are repeated.
func (op Operation) StoresResult() bool { return op.traits&storesResult != 0 }

// These are for Admit, when a request is not one operation.
var (
	// OpAny is a path that has no route.
	OpAny = Operation{"", auth.Identified, reads}
	// OpPortalPage leaves the rate limit to the page's first operation. The portal has yet to check the
	// session, and a copy of a cookie that was signed out must not use up its tenant's calls.
	OpPortalPage = Operation{"", auth.Identified, unmetered}
)

// The operations. This table is the one place that says who may do what.
var (
	OpCreateEndpoint       = Operation{"createEndpoint", auth.Write, changes}
	OpListEndpoints        = Operation{"listEndpoints", auth.Read, reads}
	OpGetEndpoint          = Operation{"getEndpoint", auth.Read, reads}
	OpUpdateEndpoint       = Operation{"updateEndpoint", auth.Write, changes}
	OpDeleteEndpoint       = Operation{"deleteEndpoint", auth.Write, changes}
	OpTestEndpoint         = Operation{"testEndpoint", auth.Write, changes}
	OpEnableEndpoint       = Operation{"enableEndpoint", auth.Write, changes}
	OpDisableEndpoint      = Operation{"disableEndpoint", auth.Write, changes}
	OpPauseEndpoint        = Operation{"pauseEndpoint", auth.Write, changes}
	OpResumeEndpoint       = Operation{"resumeEndpoint", auth.Write, changes}
	OpRotateSecret         = Operation{"rotateSecret", auth.Write, changes}
	OpExpirePreviousSecret = Operation{"expirePreviousSecret", auth.Write, changes}
	OpGetScheduledSecret   = Operation{"getScheduledSecret", auth.Write, reads}
	OpExportEndpoints      = Operation{"exportEndpoints", auth.Admin, reads}
	OpImportEndpoints      = Operation{"importEndpoints", auth.Admin, usesBroker}

	// Publishing checks the broker itself, once the events have proved valid.
	OpPublishEvent  = Operation{"publishEvent", auth.Publish, 0}
	OpPublishEvents = Operation{"publishEvents", auth.Publish, 0}
	OpListEvents    = Operation{"listEvents", auth.Read, usesHistory}
	OpGetEvent      = Operation{"getEvent", auth.Read, usesHistory}
	OpDryRun        = Operation{"dryRun", auth.Read, reads}

	OpListEventTypes         = Operation{"listEventTypes", auth.Read, reads}
	OpGetEventType           = Operation{"getEventType", auth.Read, reads}
	OpGetAsyncAPI            = Operation{"getAsyncAPI", auth.Read, reads}
	OpCreateEventType        = Operation{"createEventType", auth.Admin, changes}
	OpPutEventType           = Operation{"putEventType", auth.Admin, changes}
	OpUpdateEventType        = Operation{"updateEventType", auth.Admin, changes}
	OpUpdateEventTypeVersion = Operation{"updateEventTypeVersion", auth.Admin, changes}
	OpDeleteEventType        = Operation{"deleteEventType", auth.Admin, changes}

	OpListEndpointAttempts   = Operation{"listEndpointAttempts", auth.Read, usesHistory}
	OpListEndpointDeliveries = Operation{"listEndpointDeliveries", auth.Read, usesHistory}
	OpGetEndpointStats       = Operation{"getEndpointStats", auth.Read, usesHistory}
	OpGetTenantStats         = Operation{"getTenantStats", auth.Read, usesHistory}
	OpListUsage              = Operation{"listUsage", auth.Read, usesHistory}
	OpListEventAttempts      = Operation{"listEventAttempts", auth.Read, usesHistory}
	OpListEventDeliveries    = Operation{"listEventDeliveries", auth.Read, usesHistory}
	OpGetAttemptBody         = Operation{"getAttemptBody", auth.Read, usesHistory}
	OpGetDelivery            = Operation{"getDelivery", auth.Read, usesHistory}

	OpResendEvent    = Operation{"resendEvent", auth.Retry, changes | usesHistory}
	OpRetryDelivery  = Operation{"retryDelivery", auth.Retry, changes | usesHistory}
	OpReplayEndpoint = Operation{"replayEndpoint", auth.Retry, changes | usesHistory}
	OpReplayAll      = Operation{"replayAll", auth.Admin, changes | usesHistory}
	OpGetReplay      = Operation{"getReplay", auth.Read, reads}
	OpCancelReplay   = Operation{"cancelReplay", auth.Retry, changes}

	OpListDeadLetters  = Operation{"listDeadLetters", auth.Admin, reads}
	OpGetDeadLetter    = Operation{"getDeadLetter", auth.Admin, reads}
	OpResendDeadLetter = Operation{"resendDeadLetter", auth.Admin, changes}

	OpListTenants  = Operation{"listTenants", auth.Admin, reads}
	OpGetTenant    = Operation{"getTenant", auth.Read, reads}
	OpUpdateTenant = Operation{"updateTenant", auth.Write, changes}
	OpPutTenant    = Operation{"putTenant", auth.Write, changes}
	OpDeleteTenant = Operation{"deleteTenant", auth.Admin, changes}

	OpCreateKey        = Operation{"createKey", auth.Admin, changes}
	OpListKeys         = Operation{"listKeys", auth.Admin, reads}
	OpRevokeKey        = Operation{"revokeKey", auth.Admin, changes}
	OpCreatePortalLink = Operation{"createPortalLink", auth.Admin, changes}
	OpListAuditLog     = Operation{"listAuditLog", auth.Read, reads}

	OpGetCluster      = Operation{"getCluster", auth.Admin, reads}
	OpGetSending      = Operation{"getSending", auth.Admin, reads}
	OpPauseSending    = Operation{"pauseSending", auth.Admin, changes}
	OpResumeSending   = Operation{"resumeSending", auth.Admin, changes}
	OpRotateMasterKey = Operation{"rotateMasterKey", auth.Admin, changes}

	OpListEgressIPs = Operation{"listEgressIPs", auth.Public, reads}
	OpPutEgressIPs  = Operation{"putEgressIPs", auth.Admin, changes}
)
