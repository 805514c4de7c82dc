package javajson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// An object keeps its members in order, which a Go map would not.
type object struct {
	names  []string
	values map[string]any
}

// null is written where nil would be left out.
type null struct{}

func (o *object) get(name string) any {
	if o == nil {
		return nil
	}
	return o.values[name]
}

// set leaves a member that is there already in its place, as Jackson does.
func (o *object) set(name string, value any) *object {
	if o.values == nil {
		o.values = map[string]any{}
	}
	if _, known := o.values[name]; !known {
		o.names = append(o.names, name)
	}
	o.values[name] = value
	return o
}

// parse returns *object, []any, string, json.Number, bool or nil, the last also for what is not JSON.
func parse(content []byte) any {
	// This also bounds the depth, and leaves the decoder no error to meet.
	if !json.Valid(content) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	return readValue(decoder)
}

func readValue(decoder *json.Decoder) any {
	token, _ := decoder.Token()
	switch token {
	case json.Delim('{'):
		members := new(object)
		for decoder.More() {
			name, _ := readValue(decoder).(string)
			members.set(name, readValue(decoder))
		}
		_, _ = decoder.Token()
		return members
	case json.Delim('['):
		var list []any
		for decoder.More() {
			list = append(list, readValue(decoder))
		}
		_, _ = decoder.Token()
		return list
	}
	return token
}

func appendValue(out []byte, value any) []byte {
	switch value := value.(type) {
	case *object:
		out = append(out, '{')
		for i, name := range value.names {
			if i > 0 {
				out = append(out, ',')
			}
			out = append(appendString(out, name), ':')
			out = appendValue(out, value.get(name))
		}
		return append(out, '}')
	case []any:
		out = append(out, '[')
		for i, element := range value {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendValue(out, element)
		}
		return append(out, ']')
	case string:
		return appendString(out, value)
	case json.Number, bool:
		return fmt.Append(out, value)
	}
	return append(out, "null"...)
}

// appendString escapes what Jackson does, which is less than encoding/json.
func appendString(out []byte, s string) []byte {
	const short, letters = "\"\\\b\t\n\f\r", `"\btnfr`
	out = append(out, '"')
	for _, c := range []byte(s) {
		switch i := strings.IndexByte(short, c); {
		case i >= 0:
			out = append(out, '\\', letters[i])
		case c < ' ':
			out = fmt.Appendf(out, `\u%04X`, c)
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}
