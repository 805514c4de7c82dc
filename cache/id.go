package cache

import (
	"crypto/sha256"
	"encoding/binary"
)

// An ID is everything that decides whether a wrapped key opens.
type ID struct {
	Provider, Key string
	AAD, Wrapped  []byte
	// Scope keeps apart answers that hold for one asker alone.
	Scope []string
	// Local says that a load is cheap, so its failure is not worth remembering.
	Local bool
	// Share, if set, is charged with the entry. It is no part of what names it.
	Share *Share
}

// digest stands for an ID, so that an entry's size does not depend on it.
type digest [sha256.Size]byte

func (id ID) digest() digest {
	b := make([]byte, 0, 512)
	b = appendField(appendField(b, id.Provider), id.Key)
	b = appendField(appendField(b, id.AAD), id.Wrapped)
	for _, part := range id.Scope {
		b = appendField(b, part)
	}
	return sha256.Sum256(b)
}

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

type masterKey struct{ provider, key string }

func (id ID) masterKey() masterKey { return masterKey{id.Provider, id.Key} }
