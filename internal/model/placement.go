package model

import (
	"errors"
	"slices"
	"strings"
	"time"

	"hooklane/internal/stream"
)

// Placement says which partition of the deliveries topic an endpoint is in. lanes/move.go has the steps of a move.
type Placement struct {
	Partition int32 `json:"partition"`
	Moves     int   `json:"moves,omitempty"` // how often it has been moved, up to MaxMoves

	// Moving is set until the partition From has handed over all that it had of the endpoint.
	Moving bool  `json:"moving,omitempty"`
	From   int32 `json:"from,omitempty"`
}

const (
	// MaxMoves lets a count of moves share a number with an offset; see backlog.Run.Rank.
	MaxMoves = 1<<15 - 1

	// PlacementLease is how long a writer may rely on the placements that it has read; see lanes/move.go.
	PlacementLease = 250 * time.Millisecond
)

// HashedPlacement is that of an endpoint whose record has none. partitions is the count in the config topic's Marker.
func HashedPlacement(endpointID string, partitions int32) Placement {
	var byKey stream.Partitioner
	return Placement{Partition: byKey.Of([]byte(endpointID), partitions)}
}

// Homes has the home region of each partition of the deliveries topic, or "" for a partition that has none.
type Homes []string

// Of returns a partition's home region.
func (h Homes) Of(partition int32) string {
	if int(partition) >= len(h) {
		return ""
	}
	return h[partition]
}

// Regions returns the regions that have partitions, by name.
func (h Homes) Regions() []string {
	regions := slices.Compact(slices.Sorted(slices.Values(h)))
	return slices.DeleteFunc(regions, func(region string) bool { return region == "" })
}

// PartitionsFor returns the partitions that a tenant's endpoints may be in. Without a region, that is all of them.
func (h Homes) PartitionsFor(region string) (partitions []int32) {
	anywhere := region == "" || !slices.Contains(h, region)
	for p, home := range h {
		if anywhere || home == region {
			partitions = append(partitions, int32(p))
		}
	}
	return partitions
}

const maxRegionBytes = 64

// ParseRegion returns a region's name in lower case.
func ParseRegion(text string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	isOther := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && !strings.ContainsRune("-_.", r)
	}
	if name == "" || len(name) > maxRegionBytes || strings.ContainsFunc(name, isOther) {
		return "", errors.New("must be 1 to 64 letters, digits, hyphens, underscores or dots, such as eu-west")
	}
	return name, nil
}
