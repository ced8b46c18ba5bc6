package history

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// parquetSchema has a table's columns, which Parquet puts in the order of their names.
func parquetSchema(t *table) *parquet.Schema {
	columns := parquet.Group{}
	for i, field := range fieldsOf(t.newRow()) {
		name, node := t.columns[i], parquet.Leaf(parquet.ByteArrayType)
		switch kind := valueOf(field).Kind(); {
		case strings.HasSuffix(name, "_us"):
			node = parquet.Timestamp(parquet.Microsecond)
		case kind == reflect.Int64:
			node = parquet.Int(64)
		case kind == reflect.Bool:
			node = parquet.Leaf(parquet.BooleanType)
		case kind == reflect.String:
			node = parquet.String()
		}
		if name != "sealed" { // which does not compress
			node = parquet.Compressed(node, &parquet.Zstd)
		}
		columns[name] = node
	}
	return parquet.NewSchema(t.name, columns)
}

// fieldIndexes returns, for each column of a file, where it is in a row's fields, or -1 if it is not.
func fieldIndexes(t *table, schema *parquet.Schema) (at []int) {
	for _, column := range schema.Fields() {
		at = append(at, slices.Index(t.columns, column.Name()))
	}
	return at
}

// parquetWriter makes one file in memory.
type parquetWriter struct {
	file     bytes.Buffer
	writer   *parquet.GenericWriter[any]
	fieldAt  []int
	buffered int // about how much memory the row group in hand takes
}

func newParquetWriter(t *table) *parquetWriter {
	schema := parquetSchema(t)
	w := &parquetWriter{fieldAt: fieldIndexes(t, schema)}
	w.writer = parquet.NewGenericWriter[any](&w.file, schema, parquet.SkipPageBounds("sealed"), parquet.DataPageStatistics(false))
	return w
}

func (w *parquetWriter) add(rows []row) error {
	var fields []any
	values := []parquet.Row{make(parquet.Row, len(w.fieldAt))}
	for _, r := range rows {
		fields = r.appendFields(fields[:0])
		for column, i := range w.fieldAt {
			values[0][column] = parquet.ValueOf(plainValue(fields[i])).Level(0, 0, column)
		}
		if _, err := w.writer.WriteRows(values); err != nil {
			return err
		}
		w.buffered += sizeOf(r)
	}
	if w.buffered < bytesPerDump {
		return nil
	}
	w.buffered = 0
	return w.writer.Flush()
}

func (w *parquetWriter) close() ([]byte, error) {
	err := w.writer.Close()
	return w.file.Bytes(), err
}

// parquetReader reads one file from memory. A column that the file lacks is zero.
type parquetReader struct {
	table   *table
	reader  *parquet.GenericReader[any]
	fieldAt []int
}

func newParquetReader(t *table, content []byte) (*parquetReader, error) {
	file, err := parquet.OpenFile(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, err
	}
	want := parquetSchema(t)
	for _, column := range file.Schema().Fields() {
		known, found := want.Lookup(column.Name())
		if !column.Leaf() || !column.Required() || found && known.Node.Type().Kind() != column.Type().Kind() {
			return nil, errors.New("its column " + column.Name() + " is not as Hooklane wrote it")
		}
	}
	return &parquetReader{table: t, reader: parquet.NewGenericReader[any](file), fieldAt: fieldIndexes(t, file.Schema())}, nil
}

// read returns some rows from a row on, and reports whether the file has more.
func (p *parquetReader) read(from int64) (rows []row, more bool, _ error) {
	if err := p.reader.SeekToRow(from); err != nil {
		return nil, false, err
	}
	var part dumpPart
	values := make([]parquet.Row, 1)
	for left := p.reader.NumRows() - from; left > 0; left-- {
		if part.full() {
			return part.rows, true, nil
		}
		if n, err := p.reader.ReadRows(values); n == 0 {
			return nil, false, errors.Join(io.ErrUnexpectedEOF, err)
		}
		part.add(p.rowOf(values[0]))
	}
	return part.rows, false, nil
}

func (p *parquetReader) rowOf(values parquet.Row) row {
	r := p.table.newRow()
	fields := fieldsOf(r)
	for column, value := range values {
		if p.fieldAt[column] < 0 {
			continue
		}
		switch into := valueOf(fields[p.fieldAt[column]]); into.Kind() {
		case reflect.Int64:
			into.SetInt(value.Int64())
		case reflect.Bool:
			into.SetBool(value.Boolean())
		case reflect.String:
			into.SetString(string(value.ByteArray()))
		default:
			into.SetBytes(append([]byte{}, value.ByteArray()...))
		}
	}
	return r
}
