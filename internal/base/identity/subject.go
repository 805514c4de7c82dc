package identity

import (
	"cmp"

	"github.com/keyberg/keyberg/internal/base/fault"
)

// A Kind is a way in which a policy names people.
type Kind string

// The kinds. A caller, such as "uid:185", is named as a user is.
const (
	User  Kind = "user"
	Group Kind = "group"
	Role  Kind = "role"
)

// A Subject is a name in a policy.
type Subject struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
}

func (s Subject) String() string { return string(s.Kind) + " " + fault.Quote(s.Name) }

// Compare orders users before roles and groups, and then by name.
func (s Subject) Compare(other Subject) int {
	return cmp.Or(cmp.Compare(other.Kind, s.Kind), cmp.Compare(s.Name, other.Name))
}

// Somebody is the name of a user whom no policy names.
const Somebody = "(somebody)"

// StandIn returns someone who is all these subjects and nothing else. At most one of them may be a user.
func StandIn(subjects ...Subject) Principal {
	p := Principal{User: Somebody}
	for _, s := range subjects {
		switch s.Kind {
		case User:
			p.User = s.Name
		case Group:
			p.Groups = append(p.Groups, s.Name)
		case Role:
			p.Roles = append(p.Roles, s.Name)
		}
	}
	return p
}
