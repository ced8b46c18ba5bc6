package service

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"hooklane/controlplane/auth"
)

// Operation is what run needs to know of a use case.
type Operation struct {
	Name       string          // in the audit log and in the OpenAPI document
	Permission auth.Permission // that a tenant's credentials need
	roles      roles           // that an operator key needs
	traits     traits
}

// roles is a set of roles. The role admin is in every set.
type roles uint8

const (
	backend roles = 1 << iota
	publisher
	support
	viewer

	adminOnly roles = 0
	staff           = backend | support
	anyRole         = backend | publisher | support | viewer
)

func (set roles) has(role auth.Role) bool {
	switch role {
	case auth.RoleAdmin:
		return true
	case auth.RoleBackend:
		return set&backend != 0
	case auth.RolePublisher:
		return set&publisher != 0
	case auth.RoleSupport:
		return set&support != 0
	case auth.RoleViewer:
		return set&viewer != 0
	default: // of a newer release
		return false
	}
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
	// clusterWide operations concern every tenant, so a key with a tenant prefix may not do them.
	clusterWide
	// tenantByTenant operations reach many tenants at once only for the role admin. Other roles must name a tenant.
	tenantByTenant

	reads   traits = 0
	changes        = usesBroker | storesResult
)

// StoresResult reports whether a repeat with the same idempotency key gets the first call's result.
// The other operations only read, or have the same effect when they are repeated.
func (op Operation) StoresResult() bool { return op.traits&storesResult != 0 }

// RoleNames lists the roles of the operator keys that may do the operation, as "admin, backend or support".
func (op Operation) RoleNames() string {
	var names []string
	for _, role := range auth.Roles() {
		if op.roles.has(role) {
			names = append(names, string(role))
		}
	}
	return english.WordSeries(names, "or")
}

// Allows reports whether a caller may do the operation, so that a page can leave out what would be refused.
func (op Operation) Allows(by auth.Caller) bool { return op.authorize(by) == nil }

func (op Operation) authorize(by auth.Caller) error {
	_, namesTenant := by.Tenant()
	switch {
	case by.Can(op.Permission):
		return nil
	case !by.IsOperator() && op.Permission == auth.OperatorOnly:
		return forbidden("this call takes the admin key, or an operator key")
	case !by.IsOperator():
		return forbidden("these credentials lack the scope " + string(op.Permission))
	case !op.roles.has(by.Role()):
		return forbidden(fmt.Sprintf("a key with the role %s may not make this call, which is for %s", by.Role(), op.RoleNames()))
	case op.traits&clusterWide != 0 && by.TenantPrefix() != "":
		return forbidden("this call concerns every tenant, and the key has a tenant_prefix")
	case op.traits&tenantByTenant != 0 && !namesTenant && by.Role() != auth.RoleAdmin:
		return forbidden("only the role admin may make this call for many tenants at once: name one").at(TenantField)
	}
	return nil
}

// These are for Admit, when a request is not one operation.
var (
	// OpAny is a path that has no route.
	OpAny = Operation{"", auth.Identified, anyRole, reads}
	// OpPortalPage leaves the rate limit to the page's first operation. The portal has yet to check the
	// session, and a copy of a cookie that was signed out must not use up its tenant's calls.
	OpPortalPage = Operation{"", auth.Identified, anyRole, unmetered}
)

const noTenant = auth.OperatorOnly

// The operations. This table is the one place that says who may do what.
var (
	OpCreateEndpoint       = Operation{"createEndpoint", auth.Write, backend, changes}
	OpListEndpoints        = Operation{"listEndpoints", auth.Read, staff, reads}
	OpGetEndpoint          = Operation{"getEndpoint", auth.Read, staff, reads}
	OpUpdateEndpoint       = Operation{"updateEndpoint", auth.Write, backend, changes}
	OpDeleteEndpoint       = Operation{"deleteEndpoint", auth.Write, backend, changes}
	OpTestEndpoint         = Operation{"testEndpoint", auth.Write, backend, changes}
	OpEnableEndpoint       = Operation{"enableEndpoint", auth.Write, backend, changes}
	OpDisableEndpoint      = Operation{"disableEndpoint", auth.Write, backend, changes}
	OpPauseEndpoint        = Operation{"pauseEndpoint", auth.Write, backend, changes}
	OpResumeEndpoint       = Operation{"resumeEndpoint", auth.Write, backend, changes}
	OpRotateSecret         = Operation{"rotateSecret", auth.Write, backend, changes}
	OpExpirePreviousSecret = Operation{"expirePreviousSecret", auth.Write, backend, changes}
	OpGetScheduledSecret   = Operation{"getScheduledSecret", auth.Write, backend, reads}
	OpExportEndpoints      = Operation{"exportEndpoints", noTenant, adminOnly, reads}
	OpImportEndpoints      = Operation{"importEndpoints", noTenant, backend, usesBroker}

	// Publishing checks the broker itself, once the events have proved valid.
	OpPublishEvent  = Operation{"publishEvent", auth.Publish, backend | publisher, 0}
	OpPublishEvents = Operation{"publishEvents", auth.Publish, backend | publisher, 0}
	OpListEvents    = Operation{"listEvents", auth.Read, staff, usesHistory}
	OpGetEvent      = Operation{"getEvent", auth.Read, staff, usesHistory}
	OpSearchEvents  = Operation{"searchEvents", noTenant, staff, usesHistory}
	OpErasePayload  = Operation{"erasePayload", noTenant, backend, changes}
	OpDryRun        = Operation{"dryRun", auth.Read, staff, reads}

	OpListEventTypes         = Operation{"listEventTypes", auth.Read, staff, reads}
	OpGetEventType           = Operation{"getEventType", auth.Read, staff, reads}
	OpGetAsyncAPI            = Operation{"getAsyncAPI", auth.Read, staff, reads}
	OpCreateEventType        = Operation{"createEventType", noTenant, adminOnly, changes | clusterWide}
	OpPutEventType           = Operation{"putEventType", noTenant, adminOnly, changes | clusterWide}
	OpUpdateEventType        = Operation{"updateEventType", noTenant, adminOnly, changes | clusterWide}
	OpUpdateEventTypeVersion = Operation{"updateEventTypeVersion", noTenant, adminOnly, changes | clusterWide}
	OpDeleteEventType        = Operation{"deleteEventType", noTenant, adminOnly, changes | clusterWide}

	OpListEndpointAttempts   = Operation{"listEndpointAttempts", auth.Read, staff, usesHistory}
	OpListEndpointDeliveries = Operation{"listEndpointDeliveries", auth.Read, staff, usesHistory}
	OpGetEndpointStats       = Operation{"getEndpointStats", auth.Read, staff | viewer, usesHistory}
	OpGetTenantStats         = Operation{"getTenantStats", auth.Read, staff | viewer, usesHistory}
	OpListUsage              = Operation{"listUsage", auth.Read, staff | viewer, usesHistory}
	OpListEventAttempts      = Operation{"listEventAttempts", auth.Read, staff, usesHistory}
	OpListEventDeliveries    = Operation{"listEventDeliveries", auth.Read, staff, usesHistory}
	OpGetAttemptBody         = Operation{"getAttemptBody", auth.Read, staff, usesHistory}
	OpGetDelivery            = Operation{"getDelivery", auth.Read, staff, usesHistory}

	OpResendEvent    = Operation{"resendEvent", auth.Retry, staff, changes | usesHistory}
	OpRetryDelivery  = Operation{"retryDelivery", auth.Retry, staff, changes | usesHistory}
	OpReplayEndpoint = Operation{"replayEndpoint", auth.Retry, staff, changes | usesHistory}
	OpReplayAll      = Operation{"replayAll", noTenant, staff, changes | usesHistory | tenantByTenant}
	OpListReplays    = Operation{"listReplays", auth.Read, staff, reads}
	OpGetReplay      = Operation{"getReplay", auth.Read, staff, reads}
	OpCancelReplay   = Operation{"cancelReplay", auth.Retry, staff, changes}

	OpCreateCancellation = Operation{"createCancellation", noTenant, backend, changes | tenantByTenant}
	OpListCancellations  = Operation{"listCancellations", noTenant, staff, reads}
	OpGetCancellation    = Operation{"getCancellation", noTenant, staff, reads}
	OpUndoCancellation   = Operation{"undoCancellation", noTenant, backend, changes | tenantByTenant}

	OpCreateBroadcast = Operation{"createBroadcast", noTenant, backend | publisher, changes}
	OpListBroadcasts  = Operation{"listBroadcasts", noTenant, staff | publisher, reads}
	OpGetBroadcast    = Operation{"getBroadcast", noTenant, staff | publisher, reads}
	OpCancelBroadcast = Operation{"cancelBroadcast", noTenant, backend | publisher, storesResult}

	OpListDeadLetters    = Operation{"listDeadLetters", noTenant, staff, reads}
	OpGetDeadLetter      = Operation{"getDeadLetter", noTenant, staff, reads}
	OpResendDeadLetter   = Operation{"resendDeadLetter", noTenant, staff, changes}
	OpDismissDeadLetter  = Operation{"dismissDeadLetter", noTenant, staff, storesResult}
	OpEraseDeadLetter    = Operation{"eraseDeadLetter", noTenant, backend, changes}
	OpResendDeadLetters  = Operation{"resendDeadLetters", noTenant, staff, changes | tenantByTenant}
	OpDismissDeadLetters = Operation{"dismissDeadLetters", noTenant, staff, storesResult | tenantByTenant}

	OpListTenants  = Operation{"listTenants", noTenant, staff | viewer, reads}
	OpGetTenant    = Operation{"getTenant", auth.Read, staff, reads}
	OpUpdateTenant = Operation{"updateTenant", auth.Write, backend, changes}
	OpPutTenant    = Operation{"putTenant", auth.Write, backend, changes}
	OpDeleteTenant = Operation{"deleteTenant", noTenant, backend, changes}

	// Only Svix's API has these.
	OpFindApplication   = Operation{"", auth.Identified, anyRole, unmetered}
	OpListApplications  = Operation{"listApplications", noTenant, staff, reads}
	OpCreateApplication = Operation{"createApplication", noTenant, backend, changes}
	OpUpdateApplication = Operation{"updateApplication", noTenant, backend, changes}
	OpGetSecret         = Operation{"getSecret", auth.Write, backend, reads}
	OpGetHeaders        = Operation{"getHeaders", auth.Read, staff, reads}
	OpSendExample       = Operation{"sendExample", auth.Write, backend, changes}
	OpEraseResponse     = Operation{"eraseResponse", noTenant, backend, usesHistory}

	OpCreateKey            = Operation{"createKey", noTenant, backend, changes}
	OpListKeys             = Operation{"listKeys", noTenant, backend, reads}
	OpRevokeKey            = Operation{"revokeKey", noTenant, backend, storesResult}
	OpCreatePortalLink     = Operation{"createPortalLink", noTenant, backend, changes}
	OpEndPortalSessions    = Operation{"endPortalSessions", noTenant, backend, storesResult}
	OpEndAllPortalSessions = Operation{"endAllPortalSessions", noTenant, adminOnly, storesResult | clusterWide}
	OpListAuditLog         = Operation{"listAuditLog", auth.Read, staff, tenantByTenant}

	OpCreateOperatorKey = Operation{"createOperatorKey", noTenant, adminOnly, changes | clusterWide}
	OpListOperatorKeys  = Operation{"listOperatorKeys", noTenant, adminOnly, clusterWide}
	OpRevokeOperatorKey = Operation{"revokeOperatorKey", noTenant, adminOnly, storesResult | clusterWide}

	OpApply           = Operation{"apply", noTenant, backend, usesBroker}
	OpGetCluster      = Operation{"getCluster", noTenant, viewer, clusterWide}
	OpGetSending      = Operation{"getSending", noTenant, viewer, clusterWide}
	OpPauseSending    = Operation{"pauseSending", noTenant, adminOnly, changes | clusterWide}
	OpResumeSending   = Operation{"resumeSending", noTenant, adminOnly, changes | clusterWide}
	OpRotateMasterKey = Operation{"rotateMasterKey", noTenant, adminOnly, changes | clusterWide}

	OpGetPartitions  = Operation{"getPartitions", noTenant, viewer, clusterWide}
	OpGrowPartitions = Operation{"growPartitions", noTenant, adminOnly, usesBroker | clusterWide}
	OpGetPlacement   = Operation{"getPlacement", noTenant, staff | viewer, reads}
	OpMoveEndpoint   = Operation{"moveEndpoint", noTenant, adminOnly, changes | clusterWide}

	OpListEgressIPs = Operation{"listEgressIPs", auth.Public, anyRole, reads}
	OpPutEgressIPs  = Operation{"putEgressIPs", noTenant, adminOnly, changes | clusterWide}
)
