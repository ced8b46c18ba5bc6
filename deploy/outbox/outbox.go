// Package outbox embeds the SQL that users run to create their outbox table, so that the relay prints the same file.
package outbox

import _ "embed"

// Schema creates the tables "hooklane_outbox" and "hooklane_outbox_lease".
//
//go:embed outbox.sql
var Schema string
