package policy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/keyberg/keyberg/internal/gate/typo"
)

// A UserMapping makes a caller a user, in the terms of Trino's user mapping.
type UserMapping struct {
	// Pattern is a regular expression for the caller's whole name.
	Pattern string `yaml:"pattern"`
	// User is the name, in which $1, $2 and so on are what Pattern captured. Empty means $1.
	User string `yaml:"user"`
	// Case is "keep" if left out, or "lower" or "upper".
	Case string `yaml:"case"`

	pattern *regexp.Regexp
}

// cases has what each value of [UserMapping.Case] does to a name.
var cases = map[string]func(string) string{
	"": strings.Clone, "keep": strings.Clone, "lower": strings.ToLower, "upper": strings.ToUpper,
}

// Check compiles the mapping. It must be called before the mapping is used.
func (m *UserMapping) Check() (err error) {
	if m.pattern, err = typo.Regexp(m.Pattern); err != nil {
		return &FieldError{"pattern", err}
	}
	m.User = cmp.Or(m.User, "$1")
	if err := checkMappedUser(m.User); err != nil {
		return &FieldError{"user", err}
	}
	_, err = substitute(m.User, make([]string, m.pattern.NumSubexp()+1), strings.Clone)
	switch {
	case m.Pattern == "":
		return errors.New("pattern is missing")
	case err != nil:
		return fmt.Errorf("user: pattern %w", err)
	case cases[m.Case] == nil:
		return fmt.Errorf("case is %q; use keep, lower or upper", m.Case)
	}
	return nil
}

var sedCapture = regexp.MustCompile(`^\\\d|\W\\\d`)

func checkMappedUser(user string) error {
	if sedCapture.MatchString(user) {
		return errors.New(`write a capture as $1, not as \1`)
	}
	return cmp.Or(typo.Check(user), typo.CheckNoCaller(user))
}

// UserOf returns the user that caller is by the first mapping that matches.
func (p *Policy) UserOf(caller string) (user string, mapped bool) {
	for i := range p.UserMapping {
		m := &p.UserMapping[i]
		if captures := m.pattern.FindStringSubmatch(caller); captures != nil {
			user, _ = substitute(m.User, captures, strings.Clone) // Check has tried it
			return cases[m.Case](user), true
		}
	}
	return "", false
}
