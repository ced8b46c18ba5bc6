package auth

// Role says what an operator key is for. Package service lists, for each operation, the roles that may do it.
type Role string

// The roles. The values are stored.
const (
	RoleAdmin     Role = "admin"     // everything
	RoleBackend   Role = "backend"   // a platform's own servers, which publish and look after its tenants
	RolePublisher Role = "publisher" // only publishes
	RoleSupport   Role = "support"   // reads what tenants were sent, and sends it again
	RoleViewer    Role = "viewer"    // reads figures, and no payloads
)

// Roles returns all the roles.
func Roles() []Role { return []Role{RoleAdmin, RoleBackend, RolePublisher, RoleSupport, RoleViewer} }
