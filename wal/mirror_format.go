package wal

import (
	"bytes"
	"errors"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// A record on the retries topic has the key
//
//	+---------+------+----------+---+----------+--------+----------+
//	| version | kind | endpoint | 0 | deadline | offset | sequence |
//	|    1    |  1   |          | 1 |    8     |   8    | 0 or 16  |
//	+---------+------+----------+---+----------+--------+----------+
//
// of which a health record's ends after the 0, and a barrier's names no endpoint.
// A health record's value is a model.Health. A run's is
//
//	+---------+---------------+----------------+----------------+
//	| version | len(progress) | model.Progress | model.Delivery |
//	|    1    |       1       |                |      rest      |
//	+---------+---------------+----------------+----------------+
//
// It holds the body each time, since compaction keeps only a key's last record.
const mirrorVersion = 1

// The kinds of record. A reader skips those that it does not know.
const (
	mirrorBarrier byte = iota + 1
	mirrorHealth
	mirrorRun
	mirrorHandoff // its key is like a health record's; see export.go
)

var errDamagedRecord = errors.New("the record is damaged")

func appendMirrorKey(dst []byte, kind byte, endpoint string) []byte {
	return append(append(append(dst, mirrorVersion, kind), endpoint...), 0)
}

func appendRunKey(dst []byte, run *backlog.Run) []byte {
	dst = appendMirrorKey(dst, mirrorRun, run.Endpoint)
	return append(appendNumbers(dst, int64(run.Deadline), run.Rank()), run.Sequence...)
}

func appendRunValue(dst []byte, run *backlog.Run) []byte {
	start := len(dst)
	dst = run.Progress.Append(append(dst, mirrorVersion, 0))
	dst[start+1] = byte(len(dst) - start - 2)
	return run.Delivery.Append(dst)
}

// apply makes one record's change in the log. An error that is not
// model.ErrVersion means that the record is damaged, and changed nothing.
func (x *txn) apply(r *stream.Record) error {
	partition, key, value := r.Partition, r.Key, r.Value
	if len(key) < 3 {
		return errDamagedRecord
	} else if key[0] != mirrorVersion {
		return versionError(key[0])
	}
	endpoint, rest, ok := bytes.Cut(key[2:], []byte{0})
	switch {
	case !ok:
		return errDamagedRecord
	case key[1] == mirrorHealth:
		var health model.Health // a tombstone erases it
		if value != nil {
			var err error
			health, err = model.DecodeHealth(value)
			if err != nil {
				return err
			}
		}
		x.putHealth(backlog.HealthUpdate{Endpoint: string(endpoint), Partition: partition, Health: health})
	case key[1] == mirrorHandoff:
		return x.applyHandoff(partition, string(endpoint), value)
	case key[1] == mirrorRun:
		x.noteDeparture(r, endpoint)
		return x.applyRun(partition, string(endpoint), rest, value)
	}
	return nil
}

func (x *txn) applyRun(partition int32, endpoint string, key, value []byte) error {
	const idBytes = 16
	if len(key) != idBytes && len(key) != idBytes+model.SequenceBytes {
		return errDamagedRecord
	}
	k := runKey{id: idAtEnd(key[:idBytes]), sequence: string(key[idBytes:])}
	if value == nil {
		x.remove(x.touch(endpoint, partition), k)
		return nil
	}
	if len(value) < 2 || len(value) < 2+int(value[1]) {
		return errDamagedRecord
	} else if value[0] != mirrorVersion {
		return versionError(value[0])
	}
	delivery := value[2+int(value[1]):]
	p, err := model.DecodeProgress(value[2:][:value[1]])
	var d model.Delivery
	if err == nil {
		err = d.Decode(delivery) // found out later, it would stop the node
	}
	if err == nil {
		k.eventID = d.EventID
		x.put(x.touch(endpoint, partition), k, p, &d, delivery)
	}
	return err
}
