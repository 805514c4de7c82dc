package cli

import (
	"errors"

	"github.com/keyberg/keyberg/internal/wire"
)

// into makes a flag's setter. A value is parsed along with its flag, so that a
// bad one is wrong usage.
func into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(value string) (err error) {
		*target, err = parse(value)
		return err
	}
}

// nonEmpty keeps an unset shell variable from passing for a flag left out.
func nonEmpty(value string) (string, error) {
	if value == "" {
		return "", errors.New("it may not be empty")
	}
	return value, nil
}

func parseAddress(value string) (wire.Address, error) {
	address, err := wire.ParseAddress(value)
	if err != nil {
		return wire.Address{}, err
	}
	return address, address.CheckLength()
}
