package wal

import (
	"crypto/sha256"
	"errors"

	"hooklane/internal/model"
)

// A large body is stored once, however many of its tenant's endpoints wait for it. In place of a
// model.Delivery, the value of each of their runs is then
//
//	+---+------+-----------+---------------------------------+
//	| 0 | hash | len(body) | model.Delivery without its body |
//	| 1 |  32  |     8     |              rest               |
//	+---+------+-----------+---------------------------------+
//
// The body is outside all partitions, with the count of the runs that use it. Each partition
// also counts its own, so that it can be erased without reading them.
const (
	// sharedBodyBytes is the size from which sharing saves more than its keys and look-ups cost.
	sharedBodyBytes = 8 << 10

	sharedTag         = 0
	sharedPrefixBytes = 1 + sha256.Size + 8

	// runKeyBytes is about what a run's keys and its progress take.
	runKeyBytes = 300
)

var errNoBody = errors.New("its shared body is missing")

// storedDelivery is a run's value.
type storedDelivery struct {
	model.Delivery        // without its body, if that is shared
	hash           []byte // nil unless it is
	size           size
}

// size is what runs take of the disk.
type size struct {
	own  int64 // leaves shared bodies out
	full int64 // counts a shared body for each run
}

func decodeStored(value []byte) (s storedDelivery, err error) {
	s.size.own = int64(len(value) + runKeyBytes)
	s.size.full = s.size.own
	if len(value) >= sharedPrefixBytes && value[0] == sharedTag {
		s.hash = value[1:][:sha256.Size]
		s.size.full += number(value[:sharedPrefixBytes], 1)
		value = value[sharedPrefixBytes:]
	}
	return s, s.Decode(value)
}

func hashKey(partition int32, k kind, hash []byte) []byte {
	return append(prefix(partition, k), hash...)
}

// storeDelivery writes a run's value. encoded is d in its stored form.
func (x *txn) storeDelivery(ep *endpointIndex, id runID, d *model.Delivery, encoded []byte) {
	value, shared := encoded, 0
	if len(d.Body) >= sharedBodyBytes {
		// Tenants share nothing, so that each can be charged for its own.
		h := sha256.New()
		h.Write(append([]byte(d.Tenant), 0))
		h.Write(d.Body)
		value = h.Sum([]byte{sharedTag})
		x.useBody(ep.partition, value[1:], d)
		shared = len(d.Body)
		value = append(appendNumbers(value, int64(shared)), encoded[:len(encoded)-shared]...)
	}
	x.set(ep.runKey(kindBody, id), value)
	own := int64(len(value) + runKeyBytes)
	x.resize(ep, d.Tenant, size{own: own, full: own + int64(shared)})
}

// dropDelivery deletes a run's value, and returns its event's id.
func (x *txn) dropDelivery(ep *endpointIndex, id runID) (eventID string) {
	key := ep.runKey(kindBody, id)
	value := x.get(x.batch, key)
	s, err := decodeStored(value)
	if !x.check(err) {
		return ""
	}
	if s.hash != nil {
		x.addUses(hashKey(ep.partition, kindUses, s.hash), -1, nil)
		x.releaseBody(s.hash, 1)
	}
	// The size tells Pebble how much a compaction here would free.
	x.check(x.batch.DeleteSized(key, uint32(len(value)), nil))
	x.resize(ep, s.Tenant, size{own: -s.size.own, full: -s.size.full})
	return s.EventID
}

// readDelivery returns a run's delivery, with its body.
func (x *txn) readDelivery(ep *endpointIndex, id runID) (model.Delivery, error) {
	s, err := decodeStored(x.get(x.store.db, ep.runKey(kindBody, id)))
	if err == nil && s.hash != nil {
		s.Body = x.get(x.store.db, hashKey(noPartition, kindSharedBody, s.hash))
		if s.Body == nil {
			err = errNoBody
		}
	}
	return s.Delivery, err
}

func (x *txn) useBody(partition int32, hash []byte, d *model.Delivery) {
	x.addUses(hashKey(partition, kindUses, hash), +1, nil)
	owner := appendNumbers([]byte(d.Tenant), int64(len(d.Body)))
	if uses, _ := x.addUses(hashKey(noPartition, kindUses, hash), +1, owner); uses == 1 {
		x.set(hashKey(noPartition, kindSharedBody, hash), d.Body)
		x.resizeShared(d.Tenant, int64(len(d.Body)))
	}
}

func (x *txn) releaseBody(hash []byte, runs int64) {
	uses, owner := x.addUses(hashKey(noPartition, kindUses, hash), -runs, nil)
	if uses > 0 || len(owner) < 8 {
		return
	}
	bytes := number(owner, 1)
	x.check(x.batch.DeleteSized(hashKey(noPartition, kindSharedBody, hash), uint32(bytes), nil))
	x.resizeShared(string(owner[:len(owner)-8]), -bytes)
}

// addUses changes the count that ends a value, and deletes the value at zero. What comes before the count is
// given for a new value, and returned.
func (x *txn) addUses(key []byte, n int64, head []byte) (uses int64, _ []byte) {
	if value := x.get(x.batch, key); len(value) >= 8 {
		uses, head = number(value, 1), value[:len(value)-8]
	}
	uses += n
	if uses > 0 {
		x.set(key, appendNumbers(head, uses))
	} else {
		x.delete(key)
	}
	return uses, head
}
