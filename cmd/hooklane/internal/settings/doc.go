// Package settings lets every flag of a kong command line come from the
// environment or a YAML file too, and holds the types of their values.
//
// A flag beats its variable, which beats the file; lists are replaced, never
// merged. An unknown key or a bad value is an error that says where it stands.
// An unknown variable is not, because orchestrators inject their own.
package settings
