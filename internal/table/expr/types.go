package expr

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
)

// A kind is an Iceberg type's name without its parameters.
type kind string

const (
	kindUnknown       kind = "unknown"
	kindBoolean       kind = "boolean"
	kindInt           kind = "int"
	kindLong          kind = "long"
	kindFloat         kind = "float"
	kindDouble        kind = "double"
	kindDecimal       kind = "decimal"
	kindDate          kind = "date"
	kindTime          kind = "time"
	kindTimestamp     kind = "timestamp"
	kindTimestampTz   kind = "timestamptz"
	kindTimestampNs   kind = "timestamp_ns"
	kindTimestampTzNs kind = "timestamptz_ns"
	kindString        kind = "string"
	kindUUID          kind = "uuid"
	kindFixed         kind = "fixed"
	kindBinary        kind = "binary"
	// These two are our own: nanoseconds in 128 bits, in which dates and timestamps compare without overflow.
	kindInstant   kind = "mixed timestamps"
	kindInstantTz kind = "mixed timestamps with zones"
)

const (
	maxDigits   = 38
	nanosPerDay = 24 * 60 * 60 * 1e9
)

// Dates and timestamps compare only within their family.
var (
	localKinds = []kind{kindDate, kindTimestamp, kindTimestampNs, kindInstant}
	zonedKinds = []kind{kindTimestampTz, kindTimestampTzNs, kindInstantTz}
)

type dataType struct {
	kind kind
	// size is a decimal's precision or the length of a fixed.
	size, scale int
}

func fromIceberg(t iceberg.Type) dataType {
	switch t := t.(type) {
	case iceberg.DecimalType:
		return dataType{kindDecimal, t.Precision(), t.Scale()}
	case iceberg.FixedType:
		return dataType{kind: kindFixed, size: t.Len()}
	}
	return dataType{kind: kind(t.Type())}
}

var (
	decimalName = regexp.MustCompile(`^decimal\( *(\d{1,2}) *, *(\d{1,2}) *\)$`)
	fixedName   = regexp.MustCompile(`^fixed\[ *(\d{1,9}) *\]$`)
)

func parseType(node any) (dataType, error) {
	name, _ := node.(string)
	t := dataType{kind: kind(name)}
	valid := t.domain() != noDomain && !t.is(kindDecimal, kindFixed, kindInstant, kindInstantTz)
	if m := decimalName.FindStringSubmatch(name); m != nil {
		t.kind = kindDecimal
		t.size, _ = strconv.Atoi(m[1])
		t.scale, _ = strconv.Atoi(m[2])
		valid = 0 < t.size && t.size <= maxDigits && t.scale <= t.size
	} else if m := fixedName.FindStringSubmatch(name); m != nil {
		t.kind, valid = kindFixed, true
		t.size, _ = strconv.Atoi(m[1])
	}
	if !valid {
		return t, fmt.Errorf("the data-type is %s, and must be a primitive type that can be compared", show(node))
	}
	return t, nil
}

func (t dataType) String() string {
	switch t.kind {
	case kindDecimal:
		return fmt.Sprintf("decimal(%d, %d)", t.size, t.scale)
	case kindFixed:
		return fmt.Sprintf("fixed[%d]", t.size)
	}
	return string(t.kind)
}

func (t dataType) is(kinds ...kind) bool { return slices.Contains(kinds, t.kind) }

// A domain says which slice of a [vector] holds a type's values.
type domain int

const (
	noDomain domain = iota // the type can only be tested for NULL
	intDomain
	floatDomain
	textDomain
)

func (t dataType) domain() domain {
	switch t.kind {
	case kindUnknown, kindBoolean, kindInt, kindLong, kindDate, kindTime,
		kindTimestamp, kindTimestampTz, kindTimestampNs, kindTimestampTzNs:
		return intDomain
	case kindFloat, kindDouble:
		return floatDomain
	case kindString, kindUUID, kindFixed, kindBinary, kindDecimal, kindInstant, kindInstantTz:
		return textDomain
	}
	return noDomain
}

// tick returns the nanoseconds in one unit of a date or timestamp, and 0 for other types.
func (t dataType) tick() int64 {
	switch t.kind {
	case kindDate:
		return nanosPerDay
	case kindTimestamp, kindTimestampTz:
		return 1000
	case kindTimestampNs, kindTimestampTzNs:
		return 1
	}
	return 0
}

// wholeDigits returns how many digits an exact number may have before its point.
func (t dataType) wholeDigits() int {
	switch t.kind {
	case kindInt:
		return 10
	case kindLong:
		return 19
	}
	return t.size - t.scale
}

func both(a, b dataType, kinds ...kind) bool { return a.is(kinds...) && b.is(kinds...) }

// common returns a type that holds every value of a and of b exactly.
func common(a, b dataType) (dataType, error) {
	switch {
	case a.domain() == noDomain || b.domain() == noDomain:
	case a == b || b.is(kindUnknown):
		return a, nil
	case a.is(kindUnknown):
		return b, nil
	case both(a, b, kindInt, kindLong):
		return dataType{kind: kindLong}, nil
	case both(a, b, kindInt, kindFloat, kindDouble):
		return dataType{kind: kindDouble}, nil
	case both(a, b, kindInt, kindLong, kindDecimal):
		scale := max(a.scale, b.scale)
		if size := max(a.wholeDigits(), b.wholeDigits()) + scale; size <= maxDigits {
			return dataType{kindDecimal, size, scale}, nil
		}
	case both(a, b, localKinds...):
		return dataType{kind: kindInstant}, nil
	case both(a, b, zonedKinds...):
		return dataType{kind: kindInstantTz}, nil
	}
	return a, fmt.Errorf("%s and %s have no common type in which they compare safely", a, b)
}

// promote takes a type that [common] gave.
func (o operand) promote(to dataType) operand {
	switch from := o.typ; {
	case from.is(kindUnknown), from.domain() == to.domain() && from.scale == to.scale:
		return operand{o.value, to}
	case to.is(kindDouble):
		return o.through(to, true, func(in vector) vector {
			return vector{floats: each(in.ints, func(n int64) float64 { return float64(n) })}
		})
	case from.is(kindDecimal):
		factor := decimal128.GetScaleMultiplier(to.scale - from.scale)
		return o.through(to, true, func(in vector) vector {
			return wides(in.texts, func(key string) decimal128.Num { return fromWide(key).Mul(factor) })
		})
	}
	factor := decimal128.GetScaleMultiplier(to.scale)
	if !to.is(kindDecimal) {
		factor = decimal128.FromI64(o.typ.tick())
	}
	return o.through(to, true, func(in vector) vector {
		return wides(in.ints, func(n int64) decimal128.Num { return decimal128.FromI64(n).Mul(factor) })
	})
}
