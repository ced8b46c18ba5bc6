# The load that Hooklane is sized for. Copy it, change it, and name the copy in --workload.
# A key that a copy leaves out keeps its value from here.

rate: 77000        # attempts a second at the peak, retries included
mean_share: 0.126  # a day's mean rate, as a share of that; it sizes storage
endpoints: 60000
fan_out: 1.5       # endpoints of a tenant, each of which gets all its events

skew:
  hot_share: 0.05  # of the deliveries, which go to one endpoint
  tail: 0.5        # the nth of the other tenants gets 1/n^tail as much as the first; 0 is even

payloads:          # the shares add up to 1
  - {bytes: 2048, share: 1}

receivers:
  latency: 300ms
  failures: 0.03   # of requests, at random
  failure_status: 500
  hangs: 0.01      # of requests, at random, until the 15 s timeout
  idle_timeout: {from: 5s, to: 75s}  # each endpoint has its own; 0 for none
