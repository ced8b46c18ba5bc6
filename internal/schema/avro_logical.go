package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/avro/atype"
)

// timeFormat is how one of Avro's logical types for dates and times is written.
type timeFormat struct {
	unit   time.Duration
	layout string
	// The seconds since 1970 that the layout can show. A value outside them, such as a largest long that stands
	// for "never", stays a number.
	first, end int64
}

const (
	day                          = 24 * time.Hour
	startOfYear0, endOfYear9999  = -62167219200, 253402300800
	clockLayout, localTimeLayout = "15:04:05.999999999", "2006-01-02T15:04:05.999999999"
)

var timeFormats = map[string]timeFormat{
	atype.Date:                 {day, time.DateOnly, startOfYear0, endOfYear9999},
	atype.TimeMillis:           {time.Millisecond, clockLayout, 0, int64(day / time.Second)},
	atype.TimeMicros:           {time.Microsecond, clockLayout, 0, int64(day / time.Second)},
	atype.TimestampMillis:      {time.Millisecond, time.RFC3339Nano, startOfYear0, endOfYear9999},
	atype.TimestampMicros:      {time.Microsecond, time.RFC3339Nano, startOfYear0, endOfYear9999},
	atype.TimestampNanos:       {time.Nanosecond, time.RFC3339Nano, startOfYear0, endOfYear9999},
	atype.LocalTimestampMillis: {time.Millisecond, localTimeLayout, startOfYear0, endOfYear9999},
	atype.LocalTimestampMicros: {time.Microsecond, localTimeLayout, startOfYear0, endOfYear9999},
	atype.LocalTimestampNanos:  {time.Nanosecond, localTimeLayout, startOfYear0, endOfYear9999},
}

func (f timeFormat) append(dst []byte, n int64) []byte {
	var t time.Time
	if f.unit == day {
		const farDays = 1 << 32 // beyond any layout, and short of an overflow
		t = time.Unix(max(-farDays, min(n, farDays))*int64(day/time.Second), 0)
	} else {
		perSecond := int64(time.Second / f.unit)
		t = time.Unix(n/perSecond, n%perSecond*int64(f.unit))
	}
	if t.Unix() < f.first || t.Unix() >= f.end {
		return strconv.AppendInt(dst, n, 10)
	}
	return append(t.UTC().AppendFormat(append(dst, '"'), f.layout), '"')
}

// maxDecimalSize limits a decimal's bytes and its scale. The time to print a number grows faster than its length.
const maxDecimalSize = 1000

var errLongDecimal = fmt.Errorf("a decimal has over %d bytes or decimal places", maxDecimalSize)

// appendDecimal writes a string, so that no reader rounds it to a float. unscaled is in two's complement.
func appendDecimal(dst, unscaled []byte, scale int64) ([]byte, error) {
	if len(unscaled) > maxDecimalSize || scale > maxDecimalSize || scale < -maxDecimalSize {
		return dst, errLongDecimal
	}
	var room [32]byte
	digits := appendTwosComplement(room[:0], unscaled)
	dst = append(dst, '"')
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	switch whole := len(digits) - int(scale); {
	case scale <= 0 && digits[0] == '0':
		dst = append(dst, '0')
	case scale <= 0:
		dst = append(append(dst, digits...), strings.Repeat("0", int(-scale))...)
	case whole > 0:
		dst = append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...)
	default:
		dst = append(append(append(dst, "0."...), strings.Repeat("0", -whole)...), digits...)
	}
	return append(dst, '"'), nil
}

// appendTwosComplement appends the digits of a big-endian signed number.
func appendTwosComplement(dst, number []byte) []byte {
	negative := len(number) > 0 && number[0] >= 0x80
	if len(number) <= 8 {
		var n int64
		if negative {
			n = -1
		}
		for _, b := range number {
			n = n<<8 | int64(b)
		}
		return strconv.AppendInt(dst, n, 10)
	}
	n := new(big.Int).SetBytes(number)
	if negative {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(number))))
	}
	return append(dst, n.String()...)
}

// appendBigDecimal takes bytes that hold an unscaled number and then its scale.
func appendBigDecimal(dst, value []byte) ([]byte, error) {
	r := avroReader{in: value}
	unscaled := r.take(r.long())
	scale := r.long()
	if r.err != nil {
		return dst, errors.New("a big-decimal is damaged")
	}
	return appendDecimal(dst, unscaled, scale)
}

// appendDuration writes months, days and milliseconds as ISO 8601 does.
func appendDuration(dst, value []byte) ([]byte, error) {
	part := func(i int) uint32 { return binary.LittleEndian.Uint32(value[4*i:]) }
	return fmt.Appendf(dst, `"P%dM%dDT%d.%03dS"`, part(0), part(1), part(2)/1000, part(2)%1000), nil
}

func appendUUID(dst, id []byte) ([]byte, error) {
	return fmt.Appendf(dst, `"%x-%x-%x-%x-%x"`, id[:4], id[4:6], id[6:8], id[8:10], id[10:]), nil
}
