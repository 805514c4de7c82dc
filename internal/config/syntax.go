package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// No error made here quotes the file, which may hold secrets.

// parseYAML returns the top node of a file with one document.
func parseYAML(data []byte) (*yaml.Node, error) {
	if err := checkCharacters(data); err != nil {
		return nil, err
	}
	documents, err := parseDocuments(data)
	if err != nil {
		return nil, explainSyntax(data, err)
	}
	if len(documents) == 0 {
		return nil, errors.New("the file is empty")
	}
	for _, extra := range documents[1:] {
		if !isNull(extra.Content[0]) {
			return nil, fmt.Errorf("line %d: a second YAML document begins; join the two", extra.Line)
		}
	}
	return documents[0].Content[0], nil
}

func parseDocuments(data []byte) (documents []*yaml.Node, err error) {
	parser := yaml.NewDecoder(bytes.NewReader(data))
	for {
		document := new(yaml.Node)
		err := parser.Decode(document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// checkCharacters refuses what YAML allows nowhere, for which the library names no line or no cause.
func checkCharacters(data []byte) error {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) {
			return fmt.Errorf("line %d: it has a character that is not UTF-8, as in Latin-1 or Windows-1252; "+
				"save the file as UTF-8", number)
		}
		if bytes.HasPrefix(line, []byte("```")) {
			return fmt.Errorf("line %d: it is the fence of a Markdown code block; remove it", number)
		}
		if at := bytes.IndexFunc(line, isForbidden); at >= 0 {
			control, _ := utf8.DecodeRune(line[at:])
			return fmt.Errorf("line %d: it has the control character %U; remove that, or save the file as UTF-8",
				number, control)
		}
	}
	return nil
}

func isForbidden(r rune) bool {
	const allowed = "\t\n\r\u0085"
	return unicode.IsControl(r) && !strings.ContainsRune(allowed, r)
}

// isOddSpace reports whether r looks like a space, but cannot do all that one does in YAML.
func isOddSpace(r rune) bool { return r == '\t' || r != ' ' && unicode.Is(unicode.Zs, r) }

// explainSyntax blames a tab or another odd space if the library's error goes away without them.
func explainSyntax(data []byte, err error) error {
	plain := bytes.Map(func(r rune) rune {
		if isOddSpace(r) {
			return ' '
		}
		return r
	}, data)
	_, plainErr := parseDocuments(plain)
	reported := 0
	_, _ = fmt.Sscanf(err.Error(), "yaml: line %d:", &reported) // Some errors name no line.
	number, space := findOddSpace(data, reported)
	if number == 0 || plainErr != nil && plainErr.Error() == err.Error() {
		return fmt.Errorf("%w; put a value in quotes if it holds punctuation, such as * or ${VAR}, "+
			"and check the indentation and the brackets there", err)
	}
	return fmt.Errorf("line %d: %w", number, oddSpaceError(space))
}

// findOddSpace returns the first one that may be at fault at or after a line, or else the last before it.
func findOddSpace(data []byte, from int) (found int, space rune) {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		beforeComment, _, _ := bytes.Cut(line, []byte(" #"))
		// A tab does no harm once the indentation has ended.
		content := bytes.TrimLeft(beforeComment, " \t-")
		at := bytes.IndexByte(beforeComment[:len(beforeComment)-len(content)], '\t')
		if at < 0 {
			at = bytes.IndexFunc(beforeComment, func(r rune) bool { return r != '\t' && isOddSpace(r) })
		}
		if at < 0 || line[0] == '#' {
			continue
		}
		found = number
		space, _ = utf8.DecodeRune(line[at:])
		if number >= from {
			break
		}
	}
	return found, space
}

func oddSpaceError(space rune) error {
	if space == '\t' {
		return errors.New("it has a tab, with which YAML cannot indent; use spaces")
	}
	return fmt.Errorf("it has a special space (%U), as text from a web page may; use plain spaces", space)
}
