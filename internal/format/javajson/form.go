package javajson

import (
	"encoding/json"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// A form turns a value of the file into Java's. For both, nil means that there is none.
type form func(value any) any

type member struct {
	name string
	form form
}

// record is the form of an object with these members alone, in this order.
func record(members ...member) form {
	return func(value any) any {
		file, ok := value.(*object)
		if !ok {
			return value
		}
		java := new(object)
		for _, m := range members {
			if spelled := m.form(file.get(m.name)); spelled != nil {
				java.set(m.name, spelled)
			}
		}
		return java
	}
}

func same(value any) any { return value }

func orZero(value any) any {
	if value == nil {
		return json.Number("0")
	}
	return value
}

func unlessZero(value any) any {
	if value == json.Number("0") {
		return nil
	}
	return value
}

func text(change func(string) string) form {
	return func(value any) any {
		if s, ok := value.(string); ok {
			return change(s)
		}
		return value
	}
}

// listOf makes a missing list empty.
func listOf(element form) form {
	return func(value any) any {
		file, _ := value.([]any)
		java := make([]any, len(file))
		for i := range file {
			java[i] = element(file[i])
		}
		return java
	}
}

// mapOf makes a missing map empty.
func mapOf(entry form) form {
	return func(value any) any {
		java := new(object)
		if file, ok := value.(*object); ok {
			for _, name := range file.names {
				java.set(name, entry(file.get(name)))
			}
		}
		return java
	}
}

func unlessEmpty(inner form) form {
	return func(value any) any {
		java := inner(value)
		if list, ok := java.([]any); ok && len(list) == 0 {
			return nil
		}
		if entries, ok := java.(*object); ok && len(entries.names) == 0 {
			return nil
		}
		return java
	}
}

// idleZeros are those at the end of a fraction of a second, with its dot if they are all of it.
var idleZeros = regexp.MustCompile(`(?:\.0+|(\.\d*[1-9])0+)(\+00:00)?$`)

// defaultOf is the form of a column's default value, as SingleValueParser writes it.
func defaultOf(typeName string) form {
	switch {
	case typeName == "float":
		return floating(32)
	case typeName == "double":
		return floating(64)
	case typeName == "uuid":
		return lowerCase
	case typeName == "binary" || strings.HasPrefix(typeName, "fixed"):
		return text(strings.ToUpper)
	case strings.HasPrefix(typeName, "time"):
		return text(func(time string) string {
			return idleZeros.ReplaceAllString(strings.Replace(time, "Z", "+00:00", 1), "$1$2")
		})
	}
	return same
}

// floating spells a number as Java's Double.toString does: 0.5, 100.0, 1.0E7, 1.5E-4.
func floating(bits int) form {
	return func(value any) any {
		number, _ := value.(json.Number)
		f, err := strconv.ParseFloat(number.String(), bits)
		if err != nil {
			return value
		}
		format := byte('E')
		if size := math.Abs(f); size == 0 || size >= 1e-3 && size < 1e7 {
			format = 'f'
		}
		digits, exponent, _ := strings.Cut(strconv.FormatFloat(f, format, -1, bits), "E")
		if !strings.Contains(digits, ".") {
			digits += ".0"
		}
		if power, err := strconv.Atoi(exponent); err == nil {
			digits += "E" + strconv.Itoa(power)
		}
		return json.Number(digits)
	}
}
