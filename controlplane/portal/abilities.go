package portal

import (
	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// abilities lets a page leave out what the service would refuse.
type abilities struct {
	// Of a tenant's pages.
	Read, Change, Resend, Erase, EndSessions bool
	// Of the operator's view.
	Cluster, Tenants, Dead, EraseDead, Correct, Cancellations, Cancel, Broadcasts, Broadcast, Keys bool
}

func abilitiesOf(by auth.Caller) abilities {
	// Some roles may cancel for one tenant at a time, which the form names.
	forOneTenant, err := by.ActingFor(by.TenantPrefix() + "any")
	return abilities{
		Read:        service.OpListEndpoints.Allows(by),
		Change:      service.OpUpdateEndpoint.Allows(by),
		Resend:      service.OpResendEvent.Allows(by),
		Erase:       service.OpErasePayload.Allows(by),
		EndSessions: service.OpEndPortalSessions.Allows(by),

		Cluster:       service.OpGetCluster.Allows(by),
		Tenants:       service.OpListTenants.Allows(by),
		Dead:          service.OpListDeadLetters.Allows(by),
		EraseDead:     service.OpEraseDeadLetter.Allows(by),
		Correct:       service.OpPublishEvent.Allows(by),
		Cancellations: service.OpListCancellations.Allows(by),
		Cancel:        err == nil && service.OpCreateCancellation.Allows(forOneTenant),
		Broadcasts:    service.OpListBroadcasts.Allows(by),
		Broadcast:     service.OpCreateBroadcast.Allows(by),
		Keys:          service.OpListOperatorKeys.Allows(by),
	}
}

// callerFor returns the operator, who acts for the tenant that a form names, if it names one.
func (v *visit) callerFor(tenant string) (auth.Caller, error) {
	if tenant == "" {
		return v.caller, nil
	}
	tenant, err := model.ParseTenant(tenant)
	if err != nil {
		return auth.Caller{}, badField("tenant", fieldSentence("tenant", err.Error()))
	}
	return v.caller.ActingFor(tenant)
}
