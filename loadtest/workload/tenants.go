package workload

import (
	"math"
	"math/rand/v2"
	"slices"

	"hooklane/loadtest/traffic"
)

// Tenant is some endpoints in a row, numbered from zero, and the events a second that each of them gets.
type Tenant struct {
	First, Endpoints int
	Rate             float64
}

// Tenants lays the endpoints out. The first tenant is the hot one, if there is one.
func (w *Workload) Tenants() []Tenant {
	deliveries := w.Rate * w.Receivers.Success()
	var hot, tail []Tenant
	if w.Skew.HotShare > 0 {
		hot = []Tenant{{Endpoints: 1, Rate: deliveries * w.Skew.HotShare}}
	}
	weight := 0.0
	for first := len(hot); first < w.Endpoints; {
		n := float64(len(tail) + 1)
		end := min(len(hot)+int(n*w.FanOut), w.Endpoints)
		t := Tenant{first, end - first, math.Pow(n, -w.Skew.Tail)}
		tail, weight, first = append(tail, t), weight+t.Rate*float64(t.Endpoints), end
	}
	for i := range tail {
		tail[i].Rate *= deliveries * (1 - w.Skew.HotShare) / weight
	}
	return append(hot, tail...)
}

// EventRate returns the events a second of some tenants together.
func EventRate(tenants []Tenant) (sum float64) {
	for _, t := range tenants {
		sum += t.Rate
	}
	return sum
}

// Flow picks each event's tenant at random, so that each tenant's come in bursts and lulls. The endpoints are
// numbered from first.
func Flow(tenants []Tenant, first int) traffic.Flow {
	sums, sum := make([]float64, len(tenants)), 0.0
	for i, t := range tenants {
		sum += t.Rate
		sums[i] = sum
	}
	random := rand.New(rand.NewPCG(1, 2))
	return traffic.Flow{Rate: max(1, int(math.Round(sum))), Route: func(int) traffic.Address {
		i, _ := slices.BinarySearch(sums, random.Float64()*sum)
		return traffic.Address{Endpoint: first + tenants[i].First, More: tenants[i].Endpoints - 1}
	}}
}
