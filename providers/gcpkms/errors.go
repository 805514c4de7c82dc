package gcpkms

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/compute/metadata"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keyberg/keyberg/internal/fault"
	"github.com/keyberg/keyberg/providers"
)

// No error made here quotes a reply. Whatever answered may have echoed the
// request, with its key and token.

// The IAM permissions that requests need.
const (
	toEncrypt = "cloudkms.cryptoKeyVersions.useToEncrypt"
	toDecrypt = "cloudkms.cryptoKeyVersions.useToDecrypt"
	toList    = "cloudkms.cryptoKeys.list"
)

// translate turns the error of a request that needed permission into ours.
func (p *provider) translate(err error, permission string) error {
	code := status.Code(err)
	says := func(phrase string) bool { return strings.Contains(strings.ToLower(err.Error()), phrase) }
	switch {
	case notGRPC(err):
		return p.nonsense()
	case code == codes.InvalidArgument && (says("checksum") || says("crc32c")):
		return damagedInTransit()
	case code == codes.InvalidArgument && permission == toDecrypt && (says("decryption failed") || says("ciphertext")):
		return badCiphertext()
	case code == codes.InvalidArgument:
		return fault.InvalidRequest.Errorf("Cloud KMS refused the request as invalid; check the key id, and the size of the key and the aad")
	case code == codes.NotFound:
		return fault.KeyNotFound.Errorf("Cloud KMS has no such key or key ring; check the project, the location and the names")
	case code == codes.FailedPrecondition && says("purpose"):
		return fault.InvalidRequest.Errorf("this type of Cloud KMS key cannot wrap keys; use one whose purpose is ENCRYPT_DECRYPT")
	case code == codes.FailedPrecondition && says("not enabled") && permission == toDecrypt:
		return fmt.Errorf("%w; to use it again, restore and enable it in Cloud KMS", providers.ErrVersionDisabled)
	case code == codes.FailedPrecondition:
		return fault.KeyDisabled.Errorf("Cloud KMS cannot use the key; check that its primary version is enabled, and the project's billing and external key manager")
	case code == codes.PermissionDenied:
		return fault.ProviderDenied.Errorf("Cloud KMS denied the request; check that the key exists, that the API is enabled, and that keyberg has %s", permission)
	case code == codes.ResourceExhausted:
		return fault.ProviderUnavailable.Errorf("Cloud KMS is throttling requests; try again, or raise the project's quota")
	case code == codes.Unavailable && says("x509:"):
		return fault.ProviderUnavailable.Errorf("cannot trust Cloud KMS at %s; check the endpoint and the system's trusted certificates", p.endpoint)
	case code == codes.Unavailable:
		return fault.ProviderUnavailable.Errorf("cannot reach Cloud KMS at %s, or it is down; check the endpoint and the network", p.endpoint)
	case code == codes.Internal || code == codes.DeadlineExceeded || code == codes.Aborted:
		return fault.ProviderUnavailable.Errorf("the call to Cloud KMS failed with code %v; try again", code)
	}
	return p.nonsense()
}

// notGRPC spots a reply from a proxy or a web server, for which gRPC makes up a
// code from the HTTP status.
func notGRPC(err error) bool {
	return strings.Contains(err.Error(), "unexpected HTTP status code")
}

func rejectsToken(err error) bool {
	return status.Code(err) == codes.Unauthenticated && !notGRPC(err)
}

// rejected explains a token that Cloud KMS does not take. One that once worked
// may only have run out, so it is a refusal only when a fresh one fails too.
func rejected(onceAccepted bool) error {
	if onceAccepted {
		return fault.ProviderUnavailable.Errorf("Cloud KMS no longer accepts keyberg's token; try again, and keyberg will fetch a new one")
	}
	return fault.ProviderDenied.Errorf("Cloud KMS does not accept keyberg's credentials; replace them, or check this machine's clock")
}

func noCredentials(err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fault.ProviderUnavailable.Errorf("cannot read the Google credentials: %v", cause)
	}
	return fault.ProviderUnavailable.Errorf("found no usable Google credentials; check credentials_file, GOOGLE_APPLICATION_CREDENTIALS or the workload's identity")
}

// loginFailed explains why credentials gave no token. err is nil for an empty one.
func loginFailed(err error) error {
	switch loginStatus(err) {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden:
		return fault.ProviderDenied.Errorf("Google refused to give keyberg a token; check that its credentials are live, and who may act as its service account")
	}
	return fault.ProviderUnavailable.Errorf("cannot get a token from Google; check keyberg's credentials, and that it can reach their source")
}

// Federation and impersonation give the status only as text.
var statusText = regexp.MustCompile(`status code (\d{3}):`)

// loginStatus returns the HTTP status of a failed login, or 0 if there was no reply.
func loginStatus(err error) int {
	if refusal, ok := errors.AsType[*auth.Error](err); ok && refusal.Response != nil {
		return refusal.Response.StatusCode
	}
	if refusal, ok := errors.AsType[*metadata.Error](err); ok {
		return refusal.Code
	}
	if m := statusText.FindStringSubmatch(fmt.Sprint(err)); m != nil {
		code, _ := strconv.Atoi(m[1])
		return code
	}
	return 0
}

func badCiphertext() error {
	return fault.BadCiphertext.Errorf("Cloud KMS cannot open the wrapped key; check the key id and the aad")
}

func damagedInTransit() error {
	return fault.ProviderUnavailable.Errorf("a checksum shows damage on the way to or from Cloud KMS; try again")
}

func (p *provider) nonsense() error {
	return fault.ProviderUnavailable.Errorf("no usable answer from %s; check the provider's endpoint", p.endpoint)
}
