package expr

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxText is how many bytes a filter may have, and so may the restrictions around one.
const MaxText = 1 << 20

// An object's members are objects, []any, strings, json.Numbers, bools or nil.
type object map[string]any

// parse refuses what encoding/json would mend in silence, since another reader might mend it otherwise.
func parse(text []byte) (any, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("the filter is not valid UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	tree, err := parseValue(decoder, 0, false)
	if err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is more text after the filter")
	}
	return tree, checkSurrogates(text)
}

func next(decoder *json.Decoder) (json.Token, error) {
	token, err := decoder.Token()
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, fmt.Errorf("the filter is not valid JSON near byte %d: %w", decoder.InputOffset(), err)
	}
	return token, nil
}

func parseValue(decoder *json.Decoder, depth int, inList bool) (any, error) {
	token, err := next(decoder)
	switch token {
	case json.Delim('{'):
		return parseObject(decoder, depth+1)
	case json.Delim('['):
		if inList {
			return nil, errors.New("the filter has a list within a list")
		}
		list := []any{}
		for decoder.More() {
			element, err := parseValue(decoder, depth, true)
			if err != nil {
				return nil, err
			}
			list = append(list, element)
		}
		_, err := next(decoder)
		return list, err
	}
	return token, err
}

func parseObject(decoder *json.Decoder, depth int) (object, error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf(`the filter is nested more than %d deep; use "in", or balance its "and" and "or"`, MaxDepth)
	}
	members := object{}
	for decoder.More() {
		token, err := next(decoder)
		if err != nil {
			return nil, err
		}
		name, _ := token.(string)
		if members.has(name) {
			return nil, fmt.Errorf("an object has the member %s twice", show(name))
		}
		if members[name], err = parseValue(decoder, depth, false); err != nil {
			return nil, err
		}
	}
	_, err := next(decoder)
	return members, err
}

// checkSurrogates takes valid JSON, where each backslash begins a whole escape.
func checkSurrogates(text []byte) error {
	unit := func(at int) rune {
		if !bytes.HasPrefix(text[at:], []byte(`\u`)) {
			return 0
		}
		n, _ := strconv.ParseUint(string(text[at+2:at+6]), 16, 16)
		return rune(n)
	}
	for i := 0; i < len(text); i++ {
		if text[i] != '\\' {
			continue
		}
		if first := unit(i); utf16.IsSurrogate(first) {
			if utf16.DecodeRune(first, unit(i+6)) == utf8.RuneError {
				return fmt.Errorf("the filter has half a surrogate pair at byte %d", i)
			}
			i += 6
		}
		i++
	}
	return nil
}

func (o object) has(name string) bool {
	_, found := o[name]
	return found
}

// typeOf returns the type member of an object, or nothing.
func typeOf(node any) string {
	members, _ := node.(object)
	name, _ := members["type"].(string)
	return name
}

// expect checks that o has its type, these members and no other.
func (o object) expect(names ...string) error {
	for _, name := range slices.Sorted(maps.Keys(o)) {
		if name != "type" && !slices.Contains(names, name) {
			return fmt.Errorf("%q cannot have the member %s here; it takes %q", typeOf(o), show(name), names)
		}
	}
	for _, name := range names {
		if !o.has(name) {
			return fmt.Errorf("%q lacks the member %q", typeOf(o), name)
		}
	}
	return nil
}

// show describes a piece of JSON briefly, for an error.
func show(node any) string {
	switch node := node.(type) {
	case nil:
		return "null"
	case string:
		return fmt.Sprintf("%.60q", node)
	case []any:
		return "a list"
	case object:
		if name := typeOf(node); name != "" {
			return "an object of type " + show(name)
		}
		return "an object with no type"
	}
	return fmt.Sprintf("%.60s", fmt.Sprint(node))
}
