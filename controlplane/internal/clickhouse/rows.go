package clickhouse

import (
	"encoding/binary"
	"errors"
	"io"
	"reflect"
	"slices"

	"github.com/ClickHouse/ch-go/proto"
)

// Block gathers rows in columns. Every row must give the same columns in the same order, and then call EndRow.
// The zero Block is ready.
type Block struct {
	columns proto.Input
	next    int // the column that the next value is for
	rows    int
}

// column returns the next column. The first row creates it.
func column[C any, P interface {
	*C
	proto.ColInput
}](b *Block, name string) P {
	if b.next == len(b.columns) {
		b.columns = append(b.columns, proto.InputColumn{Name: name, Data: P(new(C))})
	}
	b.next++
	return b.columns[b.next-1].Data.(P)
}

// UInt32 adds a value to the row.
func (b *Block) UInt32(name string, v uint32) { column[proto.ColUInt32](b, name).Append(v) }

// Int64 adds a value to the row.
func (b *Block) Int64(name string, v int64) { column[proto.ColInt64](b, name).Append(v) }

// String adds a value to the row.
func (b *Block) String(name, v string) { column[stringColumn](b, name).next(len(v)).PutString(v) }

// Field adds what a pointer points to: an int64, a bool, a string or bytes, or a type that is defined as one of those.
func (b *Block) Field(name string, pointer any) {
	switch v := reflect.ValueOf(pointer).Elem(); v.Kind() {
	case reflect.Int64:
		b.Int64(name, v.Int())
	case reflect.Bool:
		column[proto.ColBool](b, name).Append(v.Bool())
	case reflect.String:
		b.String(name, v.String())
	default:
		to := column[stringColumn](b, name).next(v.Len())
		to.PutLen(v.Len())
		to.PutRaw(v.Bytes())
	}
}

// EndRow follows the last value of each row.
func (b *Block) EndRow() { b.next, b.rows = 0, b.rows+1 }

// Rows returns how many rows have ended.
func (b *Block) Rows() int { return b.rows }

// Reset keeps the memory for more rows with the same columns. It must not follow an Insert that
// failed, since the HTTP client may still be reading that memory.
func (b *Block) Reset() {
	b.columns.Reset()
	b.rows = 0
}

func (b *Block) names() (names []string) {
	for _, c := range b.columns {
		names = append(names, c.Name)
	}
	return names
}

// encode returns the block in pieces, most of which are the columns' own memory.
func (b *Block) encode() (encoded pieces, _ error) {
	const httpRevision = 0 // over HTTP, a block has none of the additions of the native protocol
	w := proto.NewWriter(&encoded, new(proto.Buffer))
	err := proto.Block{Columns: len(b.columns), Rows: b.rows}.WriteBlock(w, httpRevision, b.columns)
	if err == nil {
		_, err = w.Flush()
	}
	return encoded, err
}

// pieces keeps what is written to it, with no copy. That is safe with a proto.Writer that is not used again.
type pieces [][]byte

func (p *pieces) Write(piece []byte) (int, error) {
	*p = append(*p, piece)
	return len(piece), nil
}

// chunkBytes is the size of the chunks of a stringColumn.
const chunkBytes = 256 << 10

// stringColumn holds its values as they are sent. The library's column would copy each payload twice more,
// and a single buffer would be copied whenever it grew.
type stringColumn struct {
	chunks     []*proto.Buffer
	used, rows int
}

// next returns where to put a value of some length.
func (c *stringColumn) next(length int) *proto.Buffer {
	if c.used == 0 || len(c.chunks[c.used-1].Buf)+binary.MaxVarintLen32+length > chunkBytes {
		if c.used == len(c.chunks) {
			c.chunks = append(c.chunks, &proto.Buffer{Buf: make([]byte, 0, chunkBytes)})
		}
		c.used++
	}
	c.rows++
	return c.chunks[c.used-1]
}

func (*stringColumn) Type() proto.ColumnType { return proto.ColumnTypeString }
func (c *stringColumn) Rows() int            { return c.rows }

func (c *stringColumn) EncodeColumn(to *proto.Buffer) {
	for _, chunk := range c.chunks[:c.used] {
		to.PutRaw(chunk.Buf)
	}
}

func (c *stringColumn) WriteColumn(w *proto.Writer) {
	for _, chunk := range c.chunks[:c.used] {
		w.ChainWrite(chunk.Buf)
	}
}

func (c *stringColumn) Reset() {
	c.chunks = slices.DeleteFunc(c.chunks, func(chunk *proto.Buffer) bool { return cap(chunk.Buf) > chunkBytes })
	for _, chunk := range c.chunks {
		chunk.Reset()
	}
	c.used, c.rows = 0, 0
}

// ReadFields reads a row into pointers such as Block.Field takes.
func ReadFields(from *proto.Reader, pointers ...any) error {
	for _, pointer := range pointers {
		if err := readField(from, reflect.ValueOf(pointer).Elem()); err != nil {
			return err
		}
	}
	return nil
}

func readField(from *proto.Reader, into reflect.Value) error {
	switch into.Kind() {
	case reflect.Int64:
		v, err := from.Int64()
		into.SetInt(v)
		return err
	case reflect.Bool:
		v, err := from.Bool()
		into.SetBool(v)
		return err
	case reflect.String:
		v, err := from.Str()
		into.SetString(v)
		return err
	default:
		v, err := from.StrBytes()
		into.SetBytes(v)
		return err
	}
}

// readRows takes io.EOF for the end of the last row. A response that is cut off ends with another error.
func readRows(body io.Reader, readRow func(*proto.Reader) (more bool, _ error)) error {
	for rows := proto.NewReader(body); ; {
		switch more, err := readRow(rows); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil || !more:
			return err
		}
	}
}
