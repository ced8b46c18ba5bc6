package stream

// MaxNoteBytes keeps a Bookmark within the 4 KiB that Kafka allows beside a commit by default.
const MaxNoteBytes = 3900

// Bookmark lets a group go on beyond records that it has read but not finished.
//
// The committed offset stays at the first unfinished record, so a reader that knows nothing of bookmarks
// loses nothing, and neither does a bookmark that is dropped. Either way some records are only read again.
type Bookmark struct {
	Partition Partition
	Next      int64  // where reading goes on; it is beyond the committed offset
	Note      string // what is unfinished before Next, in the group's own words; UTF-8, and at most MaxNoteBytes
}

// Progress is what a member commits.
type Progress struct {
	Offsets   Offsets
	Bookmarks []Bookmark // only of partitions in Offsets
}
