package portal

import "hooklane/controlplane/service"

func showAddresses(v *visit) error {
	list, err := v.service.EgressIPs.List(v.ctx, v.caller)
	if err != nil {
		return err
	}
	return show(v, "addresses", view[[]service.EgressIP]{Title: "Addresses", Section: "addresses", Data: list.Data})
}
