package gcptest

import (
	"context"
	"crypto/cipher"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"

	"cloud.google.com/go/kms/apiv1/kmspb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	maxInput = 64 << 10
	pageSize = 3 // small, so that clients must page
)

// service is the part of Cloud KMS that wraps keys.
type service struct {
	kmspb.UnimplementedKeyManagementServiceServer

	mu   sync.Mutex
	keys map[string]*cryptoKey
}

// A cryptoKey's last version is its primary.
type cryptoKey struct{ versions []version }

type version struct {
	aead     cipher.AEAD
	disabled bool
}

func (k *cryptoKey) setDisabled(disabled bool) {
	for i := range k.versions {
		k.versions[i].disabled = disabled
	}
}

func (s *service) find(name string) (*cryptoKey, error) {
	key, ok := s.keys[name]
	if !ok {
		return nil, status.Errorf(codes.NotFound, "CryptoKey %s not found.", name)
	}
	return key, nil
}

func (s *service) Encrypt(_ context.Context, r *kmspb.EncryptRequest) (*kmspb.EncryptResponse, error) {
	plaintext, aad := r.GetPlaintext(), r.GetAdditionalAuthenticatedData()
	switch {
	case len(plaintext) == 0 || len(plaintext) > maxInput || len(aad) > maxInput:
		return nil, status.Error(codes.InvalidArgument, "The plaintext is missing, or a field is too large.")
	case mismatch(plaintext, r.GetPlaintextCrc32C()):
		return nil, badChecksum("plaintext")
	case mismatch(aad, r.GetAdditionalAuthenticatedDataCrc32C()):
		return nil, badChecksum("additional_authenticated_data")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key, err := s.find(r.GetName())
	if err != nil {
		return nil, err
	}
	primary := len(key.versions) - 1
	if key.versions[primary].disabled {
		return nil, notEnabled(r.GetName(), primary)
	}
	ciphertext := key.versions[primary].aead.Seal(nil, nil, plaintext, aad)
	return &kmspb.EncryptResponse{
		Name:                    versionName(r.GetName(), primary),
		Ciphertext:              ciphertext,
		CiphertextCrc32C:        Checksum(ciphertext),
		VerifiedPlaintextCrc32C: r.GetPlaintextCrc32C() != nil,
		VerifiedAdditionalAuthenticatedDataCrc32C: r.GetAdditionalAuthenticatedDataCrc32C() != nil,
	}, nil
}

func (s *service) Decrypt(_ context.Context, r *kmspb.DecryptRequest) (*kmspb.DecryptResponse, error) {
	ciphertext, aad := r.GetCiphertext(), r.GetAdditionalAuthenticatedData()
	switch {
	case strings.Contains(r.GetName(), "/cryptoKeyVersions/"):
		return nil, status.Error(codes.InvalidArgument, "The name must be that of a CryptoKey.")
	case mismatch(ciphertext, r.GetCiphertextCrc32C()):
		return nil, badChecksum("ciphertext")
	case mismatch(aad, r.GetAdditionalAuthenticatedDataCrc32C()):
		return nil, badChecksum("additional_authenticated_data")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key, err := s.find(r.GetName())
	if err != nil {
		return nil, err
	}
	for i, v := range key.versions {
		plaintext, err := v.aead.Open(nil, nil, ciphertext, aad)
		if err != nil {
			continue
		}
		if v.disabled {
			return nil, notEnabled(r.GetName(), i)
		}
		return &kmspb.DecryptResponse{
			Plaintext: plaintext, PlaintextCrc32C: Checksum(plaintext), UsedPrimary: i == len(key.versions)-1,
		}, nil
	}
	return nil, status.Error(codes.InvalidArgument, "Decryption failed: the ciphertext is invalid.")
}

func (s *service) ListCryptoKeys(
	_ context.Context, r *kmspb.ListCryptoKeysRequest,
) (*kmspb.ListCryptoKeysResponse, error) {
	if r.GetParent() != KeyRing {
		return nil, status.Errorf(codes.NotFound, "KeyRing %s not found.", r.GetParent())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	names := slices.Sorted(maps.Keys(s.keys))
	first, _ := slices.BinarySearch(names, r.GetPageToken())
	page := &kmspb.ListCryptoKeysResponse{TotalSize: int32(len(names))}
	for _, name := range names[first:] {
		if len(page.CryptoKeys) == pageSize {
			page.NextPageToken = name
			break
		}
		page.CryptoKeys = append(page.CryptoKeys,
			&kmspb.CryptoKey{Name: name, Purpose: kmspb.CryptoKey_ENCRYPT_DECRYPT})
	}
	return page, nil
}

// Checksum is the CRC32C of data, as Cloud KMS carries it.
func Checksum(data []byte) *wrapperspb.Int64Value {
	return wrapperspb.Int64(int64(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))))
}

// mismatch is false without a checksum, which is optional.
func mismatch(data []byte, sum *wrapperspb.Int64Value) bool {
	return sum != nil && sum.GetValue() != Checksum(data).GetValue()
}

func badChecksum(field string) error {
	return status.Errorf(codes.InvalidArgument,
		"The checksum in field %s_crc32c did not match the data in field %[1]s.", field)
}

func notEnabled(key string, index int) error {
	return status.Errorf(codes.FailedPrecondition, "%s is not enabled, current state is: DISABLED.",
		versionName(key, index))
}

func versionName(key string, index int) string {
	return fmt.Sprintf("%s/cryptoKeyVersions/%d", key, index+1)
}
