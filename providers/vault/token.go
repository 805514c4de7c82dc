package vault

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/keyberg/keyberg/internal/text"
)

const maxTokenSize = 64 << 10

// A tokenSource returns the token for the next request.
type tokenSource func() (string, error)

// newTokenSource returns a source that has worked once.
func newTokenSource(token, file string) (tokenSource, error) {
	if (token == "") == (file == "") {
		return nil, errors.New("set exactly one of token_file and token")
	}
	source := func() (string, error) { return parseToken("token", []byte(token)) }
	if file != "" {
		source = func() (string, error) { return readToken(file) }
	}
	if _, err := source(); err != nil {
		return nil, err
	}
	return source, nil
}

func readToken(file string) (string, error) {
	data, err := text.ReadFile(file, maxTokenSize)
	if err != nil {
		return "", fmt.Errorf("read token_file: %w", err)
	}
	return parseToken("token_file "+file, data)
}

func parseToken(origin string, data []byte) (string, error) {
	data = bytes.TrimSpace(data)
	if len(data) == 0 || bytes.ContainsFunc(data, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold one vault token and nothing else", origin)
	}
	return string(data), nil
}
