package service

import (
	"maps"
	"strings"
)

const maxMetadataNameBytes, maxMetadataBytes = 128, 8 << 10

// applyMetadata keeps names and values as they are given, since a program will look for just those.
func applyMetadata(given Optional[map[string]string], metadata *map[string]string) error {
	size := 0
	for name, value := range given.Value {
		size += len(name) + len(value)
		switch {
		case name == "" || len(name) > maxMetadataNameBytes:
			return invalidf("metadata", "must have names of 1 to %d bytes", maxMetadataNameBytes)
		case strings.ContainsRune(name+value, 0):
			return invalidf("metadata", "must not hold a NUL character")
		case size > maxMetadataBytes:
			return invalidf("metadata", "must have at most %d bytes together", maxMetadataBytes)
		}
	}
	if len(given.Value) > 0 {
		*metadata = maps.Clone(given.Value)
	} else if given.Given {
		*metadata = nil
	}
	return nil
}

// orEmptyMap returns what is shown as {} in place of null.
func orEmptyMap(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}
