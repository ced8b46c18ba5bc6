package capacity

import (
	"fmt"
	"math"
)

// These are from the runs of the whole system in docs/design/performance.md, on one Kafka broker.
const (
	brokerUSPerDelivery = 15  // for one copy, at 2 KB
	outcomeBytes        = 125 // compressed
)

const (
	deliveryBytes      = 150 // beside the event's own
	partitionBytesPerS = 5e6
	partitionsPerNode  = 8 // so that no node has much more than its share
	// A partition of deliveries holds one segment that is in use, and one that waits to be freed.
	trimmedPartitionBytes = 2 * 128 << 20
)

// topicRates is the bytes a second that are written to each topic at the peak.
type topicRates struct{ events, deliveries, outcomes, retries float64 }

func (s *sizing) topicRates() topicRates {
	w := s.load
	failing, size := 1-w.Receivers.Success(), w.MeanBytes()
	return topicRates{
		events: s.eventsPerS * size, deliveries: w.Rate * (1 - failing) * (size + deliveryBytes),
		outcomes: w.Rate * outcomeBytes, retries: w.Rate * failing * (size + deliveryBytes),
	}
}

func (s *sizing) brokers(nodes int) {
	r := s.topicRates()
	partitions := math.Exp2(math.Ceil(math.Log2(max(float64(nodes*partitionsPerNode), r.deliveries/partitionBytesPerS))))
	s.add("partitions", partitions, Calculated, "for --partitions at the first start, or for partitions grow")
	if partitions > maxPartitions {
		s.problem("Hooklane would not start: the load needs %.0f partitions, and --partitions may be at most %d", partitions, maxPartitions)
	}
	s.add("broker_in_mbit_s", megabits(r.events+r.deliveries+r.outcomes+r.retries), Calculated, "without replication")
	// The recorder reads the events too, and the outcomes twice.
	s.add("broker_out_mbit_s", megabits(2*r.events+r.deliveries+2*r.outcomes+r.retries), Calculated, "likewise")

	if s.Regions > 1 {
		// A write crosses to its leader unless that is in its own region, and then to each further copy. Reads stay at home.
		crossings := float64(s.Regions-1)/float64(s.Regions) + float64(s.Replicas-1)
		s.add("between_regions_mbit_s", crossings*megabits(r.events+r.deliveries+r.outcomes+r.retries), Calculated,
			"on all links together, with each copy at another site")
	}
	gb := s.brokerStorage(r, partitions)
	cores := s.load.Rate * brokerUSPerDelivery / 1e6 * float64(s.Replicas) * max(1, s.load.MeanBytes()/s.eventBytes)
	s.add("broker_cores_in_use", cores, Extrapolated, "by all brokers at the peak, from one broker that kept one copy")
	byCores, _ := s.spread(ceil(cores / s.Utilization / float64(s.BrokerCores)))
	byDisk := ceil(gb / s.Utilization / float64(s.BrokerDiskGB))
	brokers, limit := max(s.Replicas, byCores, byDisk), "their copies"
	if byDisk > max(s.Replicas, byCores) {
		limit = "their disks"
	} else if byCores > s.Replicas {
		limit = "their cores"
	}
	places := s.Zones
	if s.Regions > 1 {
		places = max(s.Regions, 3) // two regions need a third site for the brokers' majority
	}
	brokers = ceil(float64(brokers)/float64(places)) * places
	if float64(brokers) > max(partitions*float64(s.Replicas), float64(places)) {
		s.problem("%d brokers are more than the partitions can use: raise --broker-disk-gb or --broker-cores", brokers)
	}
	s.add("brokers", float64(brokers), Extrapolated, fmt.Sprintf("of %d cores and %d GB; %s set the number", s.BrokerCores, s.BrokerDiskGB, limit))
}

// brokerStorage returns gigabytes.
func (s *sizing) brokerStorage(r topicRates, partitions float64) float64 {
	copies := float64(s.Replicas) / 1e9
	events := copies * r.events * s.meanSeconds(s.Retention)
	outcomes := copies * r.outcomes * s.meanSeconds(s.Retention)
	deliveries, kept := copies*partitions*trimmedPartitionBytes, "deleted once they are settled"
	if !s.Trim {
		deliveries, kept = copies*r.deliveries*s.meanSeconds(s.DeliveriesRetention), fmt.Sprint("kept for ", s.DeliveriesRetention)
	}
	// The retry log holds an hour of failures until it is compacted, and the hot endpoint's backlog after a day's outage.
	retries := copies * (r.retries*3600 + r.deliveries*s.load.Skew.HotShare*s.meanSeconds(oneDay))
	all := events + outcomes + deliveries + retries

	s.add("broker_storage_gb", all, Calculated, fmt.Sprintf("the next four, for %d copies at the mean rate", s.Replicas))
	s.add("events_topic_gb", events, Calculated, fmt.Sprintf("for %v, uncompressed", s.Retention))
	s.add("outcomes_topic_gb", outcomes, Extrapolated, fmt.Sprintf("for %v, at %d bytes each", s.Retention, outcomeBytes))
	s.add("deliveries_topic_gb", deliveries, Calculated, kept)
	s.add("retries_topic_gb", retries, Calculated, "with the hot endpoint down for a day")
	return all
}
