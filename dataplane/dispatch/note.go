package dispatch

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// One receiver that hangs holds its partition's commit back until it times out, and its lane's queue does so for
// longer. So that a crash does not repeat all that has been delivered since, the commit has a bookmark whose note lists
// the records that are not settled. The next reader starts at the commit as usual, and skips all the others.
//
//	unsettled/1 EPOCH TIME LIST
//
// LIST is varints in base64. Each is twice the distance from the offset before, or from 0. If it is odd, it also stands
// for all the later records of the same endpoint, so a long queue takes one entry. EPOCH and TIME are the highest of
// the records that were read. A later record has taken the offset of another, which the broker has lost.
//
// The note is only a saving: whoever drops it or cannot read it sends some deliveries twice, and loses none.
const (
	noteFormat = "unsettled/1 %d %d %s"
	// maxListBytes is before base64, and leaves room for the rest of the note.
	maxListBytes = (stream.MaxNoteBytes - 64) / 4 * 3
)

// keyHash tells endpoints apart in a note. Two with one hash count as one endpoint, for the writer and reader alike.
type keyHash uint32

func hashOf(r *stream.Record) keyHash { return keyHash(crc32.ChecksumIEEE(r.Key)) }

// age is how late in a partition's life some records were written.
type age struct {
	epoch stream.Epoch
	time  model.Millis
}

func (a age) with(r *stream.Record) age {
	return age{max(a.epoch, r.Epoch), max(a.time, model.MillisOf(r.Time))}
}

// listing is one entry of a note.
type listing struct {
	offset   int64
	andLater bool
}

// noteWriter makes a note from listings in the order of their offsets.
type noteWriter struct {
	list []byte
	last int64
}

// add returns false if the note is full.
func (w *noteWriter) add(l listing) bool {
	if len(w.list)+binary.MaxVarintLen64 > maxListBytes {
		return false
	}
	n := 2 * uint64(l.offset-w.last)
	if l.andLater {
		n++
	}
	w.list, w.last = binary.AppendUvarint(w.list, n), l.offset
	return true
}

func (w *noteWriter) note(read age) string {
	return fmt.Sprintf(noteFormat, read.epoch, read.time, base64.RawStdEncoding.EncodeToString(w.list))
}

// noteReader tells which records a former reader had settled.
type noteReader struct {
	next      int64 // the note says nothing from here on
	read      age
	listings  []listing // those still to come
	endpoints map[keyHash]bool
}

// readNote returns nil for a bookmark that it cannot read.
func readNote(b stream.Bookmark) *noteReader {
	n := &noteReader{next: b.Next, endpoints: map[keyHash]bool{}}
	var text string
	if _, err := fmt.Sscanf(b.Note, noteFormat, &n.read.epoch, &n.read.time, &text); err != nil {
		return nil
	}
	list, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		return nil
	}
	for offset := int64(0); len(list) > 0; {
		value, size := binary.Uvarint(list)
		if size <= 0 {
			return nil
		}
		offset, list = offset+int64(value/2), list[size:]
		n.listings = append(n.listings, listing{offset, value%2 == 1})
	}
	return n
}

// covers reports whether the note can speak for a record. If not, it cannot for any later record either.
func (n *noteReader) covers(r *stream.Record) bool {
	missed := len(n.listings) > 0 && n.listings[0].offset < r.Offset // so that record's endpoint is not known
	return r.Offset < n.next && n.read.with(r) == n.read && !missed
}

// settled must be given each record that the note covers, in order.
func (n *noteReader) settled(r *stream.Record) bool {
	if len(n.listings) == 0 || n.listings[0].offset != r.Offset {
		return !n.endpoints[hashOf(r)]
	}
	if n.listings[0].andLater {
		n.endpoints[hashOf(r)] = true
	}
	n.listings = n.listings[1:]
	return false
}
