// Package portal serves the pages that a platform shows its merchants, and the operator's view.
//
// It is a front end of package service: a page decodes its form, calls the service with the session's Caller, and
// renders the result. The service does the authorizing, the rate limiting and the auditing, so nothing here
// narrows by tenant. What the portal adds is sessions, and words that a merchant understands.
//
// A page claims only what it knows. If it cannot read a list, it does not call the list empty; it says that a
// delivery is held where a time would be a guess; and a part that refreshes itself shows its age.
//
// The portal keeps no state but sign-outs. A link and a session are each a sealed token, which any replica can open.
// Pages are plain forms that work without the script, and load nothing from another origin.
package portal
