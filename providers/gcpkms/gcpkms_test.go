package gcpkms_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/kms/apiv1/kmspb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/testing/gcptest"
	"github.com/keyberg/keyberg/internal/testing/providertest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
	"github.com/keyberg/keyberg/providers"
	"github.com/keyberg/keyberg/providers/gcpkms"
)

const (
	someKey = gcptest.KeyRing + "/cryptoKeys/some"
	dataKey = "the data key, all 32 bytes of it"
)

var dataKey64 = base64.StdEncoding.EncodeToString([]byte(dataKey))

func open(t *testing.T, opts gcpkms.Options) providers.Provider {
	t.Helper()
	return openWith(t, gcpkms.New, opts)
}

func openWith(
	t *testing.T,
	construct func(gcpkms.Options) (providers.Provider, error),
	opts gcpkms.Options,
) providers.Provider {
	t.Helper()
	p, err := construct(opts)
	testutil.Must(t, err)
	t.Cleanup(func() { testutil.Must(t, p.(io.Closer).Close()) })
	return p
}

func at(t *testing.T, endpoint string) providers.Provider {
	t.Helper()
	return open(t, gcpkms.Options{Endpoint: endpoint, Insecure: true, KeyRings: []string{gcptest.KeyRing}})
}

func wrap(t *testing.T, p providers.Provider, key string) error {
	_, err := p.Wrap(t.Context(), key, []byte(dataKey), nil)
	return err
}

func fails(t *testing.T, err, want error, phrase string) {
	t.Helper()
	if !errors.Is(err, want) || fault.ReasonOf(err) != fault.ReasonOf(want) || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got %v, want %v with %q", err, want, phrase)
	}
	showsNoSecret(t, err.Error())
}

func showsNoSecret(t *testing.T, text string) {
	t.Helper()
	for _, secret := range []string{dataKey, dataKey64, accessToken, subjectToken} {
		if strings.Contains(text, secret) {
			t.Errorf("%q shows in: %s", secret, text)
		}
	}
}

func answer(reply any, err error) grpc.UnaryServerInterceptor {
	return func(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) { return reply, err }
}

func TestConformance(t *testing.T) {
	s := gcptest.Start(t)
	providertest.Run(t, providertest.Harness{
		HidesOldVersions: true,
		New:              func(t *testing.T) providers.Provider { return at(t, s.Endpoint) },
		Create:           func(t *testing.T, _ string) string { return s.CreateKey(t) },
		Rotate:           func(t *testing.T, key string) { s.Rotate(t, key) },
		Retire:           func(t *testing.T, key string) { s.DisableVersion(t, key, 1) },
		Disable:          func(t *testing.T, key string) { s.Disable(t, key) },
		MissingKey:       someKey,
		InvalidKeys: []string{
			"sales", gcptest.KeyRing, someKey + "/", someKey + "\n", "/" + someKey, "gcp-kms://" + someKey,
			strings.Replace(someKey, "europe", "Europe", 1), strings.Replace(someKey, "keyberg-test", "-", 1),
		},
	})
}

func TestPlainSDKAndProviderOpenEachOthersKeys(t *testing.T) {
	s := gcptest.Start(t)
	p, key := at(t, s.Endpoint), s.CreateKey(t)
	for i, aad := range [][]byte{nil, []byte("table\x00\xff")} {
		theirs, err := s.Client.Encrypt(
			t.Context(),
			&kmspb.EncryptRequest{Name: key, Plaintext: []byte(dataKey), AdditionalAuthenticatedData: aad},
		)
		testutil.Must(t, err)
		ours, err := p.Wrap(t.Context(), key, []byte(dataKey), aad)
		testutil.Must(t, err)
		s.Rotate(t, key)

		got, err := p.Unwrap(t.Context(), key, theirs.GetCiphertext(), aad)
		testutil.Must(t, err)
		opened, err := s.Client.Decrypt(
			t.Context(),
			&kmspb.DecryptRequest{Name: key, Ciphertext: ours.Ciphertext, AdditionalAuthenticatedData: aad},
		)
		testutil.Must(t, err)
		if string(got) != dataKey || string(opened.GetPlaintext()) != dataKey || ours.Version != fmt.Sprint(i+1) {
			t.Errorf("got %q and %q, version %q", got, opened.GetPlaintext(), ours.Version)
		}
	}
}

func TestChecksumIsCastagnoli(t *testing.T) {
	// The provider must agree with the stand-in, and that with the standard's check value.
	if got := gcptest.Checksum([]byte("123456789")).GetValue(); got != 0xe3069283 {
		t.Errorf("got %x", got)
	}
}

func TestOtherSpellingsGetAHintAndNoCall(t *testing.T) {
	s := gcptest.Start(t)
	p := at(t, s.Endpoint)
	fails(t, wrap(t, p, someKey+"/cryptoKeyVersions/1"), providers.ErrInvalid, "leave out /cryptoKeyVersions/N")
	fails(
		t,
		wrap(t, p, strings.Replace(someKey, "keyberg-test", "123456789012", 1)),
		providers.ErrInvalid,
		"project's id",
	)
	if s.Calls() != 0 {
		t.Errorf("%d calls", s.Calls())
	}
	fails(t, wrap(t, p, strings.Replace(someKey, "keyberg-test", "example.com:old", 1)), providers.ErrKeyNotFound, "")
}

func TestWithdrawnAccessComesBack(t *testing.T) {
	s := gcptest.Start(t)
	p, key := at(t, s.Endpoint), s.CreateKey(t)
	s.Deny(true)
	fails(t, wrap(t, p, key), providers.ErrDenied, "useToEncrypt")
	s.Deny(false)
	s.Disable(t, key)
	fails(t, wrap(t, p, key), providers.ErrKeyDisabled, "primary version")
	s.Enable(t, key)
	testutil.Must(t, wrap(t, p, key))
}

func TestList(t *testing.T) {
	s := gcptest.Start(t)
	var want []string
	for range 7 {
		want = append(want, s.CreateKey(t))
	}
	slices.Sort(want)
	list := func(rings ...string) ([]string, error) {
		return open(t, gcpkms.Options{Endpoint: s.Endpoint, Insecure: true, KeyRings: rings}).List(t.Context())
	}
	if got, err := list(); err != nil || len(got) != 0 || s.Calls() != 0 {
		t.Errorf("with no rings: %q, %v after %d calls", got, err, s.Calls())
	}
	if got, err := list(gcptest.KeyRing, gcptest.KeyRing); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	_, err := list(gcptest.KeyRing, gcptest.KeyRing+"2")
	fails(t, err, providers.ErrKeyNotFound, gcptest.KeyRing+"2")

	s.Intercept(
		answer(
			&kmspb.ListCryptoKeysResponse{
				CryptoKeys: []*kmspb.CryptoKey{{Name: someKey, Purpose: kmspb.CryptoKey_MAC}},
			},
			nil,
		),
	)
	if got, err := list(gcptest.KeyRing); err != nil || len(got) != 0 {
		t.Errorf("with a key that cannot wrap: %q, %v", got, err)
	}
	s.Intercept(answer(&kmspb.ListCryptoKeysResponse{CryptoKeys: []*kmspb.CryptoKey{{}}}, nil))
	_, err = list(gcptest.KeyRing)
	fails(t, err, providers.ErrUnavailable, "no usable answer")
}

// tamper changes every request or reply of type T on its way.
func tamper[T any](change func(*T)) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if message, ok := request.(*T); ok {
			change(message)
		}
		reply, err := next(ctx, request)
		if message, ok := reply.(*T); ok && err == nil {
			change(message)
		}
		return reply, err
	}
}

func TestDamageInTransitIsAnOutage(t *testing.T) {
	s := gcptest.Start(t)
	p, key, aad := at(t, s.Endpoint), s.CreateKey(t), []byte("table")
	for name, damage := range map[string]grpc.UnaryServerInterceptor{
		"sent plaintext":      tamper(func(m *kmspb.EncryptRequest) { m.Plaintext[0] ^= 1 }),
		"sent aad":            tamper(func(m *kmspb.EncryptRequest) { m.AdditionalAuthenticatedData = nil }),
		"lost plaintext sum":  tamper(func(m *kmspb.EncryptRequest) { m.PlaintextCrc32C = nil }),
		"lost aad sum":        tamper(func(m *kmspb.EncryptRequest) { m.AdditionalAuthenticatedDataCrc32C = nil }),
		"received ciphertext": tamper(func(m *kmspb.EncryptResponse) { m.Ciphertext[0] ^= 1 }),
		"no ciphertext sum":   tamper(func(m *kmspb.EncryptResponse) { m.CiphertextCrc32C = nil }),
		"no ciphertext": tamper(func(m *kmspb.EncryptResponse) {
			m.Ciphertext, m.CiphertextCrc32C = nil, gcptest.Checksum(nil)
		}),
		"another key":         tamper(func(m *kmspb.EncryptResponse) { m.Name = key + "2/cryptoKeyVersions/1" }),
		"no version":          tamper(func(m *kmspb.EncryptResponse) { m.Name = key + "/cryptoKeyVersions/" }),
		"sent ciphertext":     tamper(func(m *kmspb.DecryptRequest) { m.Ciphertext[0] ^= 1 }),
		"sent aad to decrypt": tamper(func(m *kmspb.DecryptRequest) { m.AdditionalAuthenticatedData[0] ^= 1 }),
		"received plaintext":  tamper(func(m *kmspb.DecryptResponse) { m.Plaintext[0] ^= 1 }),
		"no plaintext sum":    tamper(func(m *kmspb.DecryptResponse) { m.PlaintextCrc32C = nil }),
		"no plaintext": tamper(func(m *kmspb.DecryptResponse) {
			m.Plaintext, m.PlaintextCrc32C = nil, gcptest.Checksum(nil)
		}),
	} {
		t.Run(name, func(t *testing.T) {
			s.Intercept(damage)
			wrapped, err := p.Wrap(t.Context(), key, []byte(dataKey), aad)
			result := wrapped.Ciphertext
			if err == nil {
				if _, err := s.Client.Decrypt(
					t.Context(),
					&kmspb.DecryptRequest{Name: key, Ciphertext: result, AdditionalAuthenticatedData: aad},
				); err != nil {
					t.Fatalf("Wrap gave what does not open: %v", err)
				}
				result, err = p.Unwrap(t.Context(), key, wrapped.Ciphertext, aad)
			}
			fails(t, err, providers.ErrUnavailable, "")
			if result != nil {
				t.Errorf("got %q too", result)
			}
		})
	}
}

func TestErrorsAreMappedWithNoRetry(t *testing.T) {
	s := gcptest.Start(t)
	p := at(t, s.Endpoint)
	for _, test := range []struct {
		code   codes.Code
		text   string
		want   error
		phrase string
	}{
		{
			codes.InvalidArgument, "Decryption failed: verify that 'name' refers to the correct CryptoKey.",
			providers.ErrBadCiphertext, "aad",
		},
		{
			codes.InvalidArgument, "The checksum in field ciphertext_crc32c did not match",
			providers.ErrUnavailable, "checksum",
		},
		{codes.InvalidArgument, "Invalid resource name", providers.ErrInvalid, "key id"},
		{codes.NotFound, "", providers.ErrKeyNotFound, "location"},
		{
			codes.FailedPrecondition, "is not enabled, current state is: DESTROYED.",
			providers.ErrVersionDisabled, "enable it",
		},
		{
			codes.FailedPrecondition, "Operation requested for a key with purpose MAC",
			providers.ErrInvalid, "ENCRYPT_DECRYPT",
		},
		{codes.FailedPrecondition, "Billing is disabled", providers.ErrKeyDisabled, "billing"},
		{codes.PermissionDenied, "", providers.ErrDenied, "useToDecrypt"},
		{codes.Unauthenticated, "", providers.ErrDenied, "credentials"},
		{codes.ResourceExhausted, "", providers.ErrUnavailable, "throttling"},
		{codes.Unavailable, "", providers.ErrUnavailable, s.Endpoint},
		{codes.DeadlineExceeded, "", providers.ErrUnavailable, "DeadlineExceeded"},
		{codes.Internal, "", providers.ErrUnavailable, "Internal"},
		{codes.Aborted, "", providers.ErrUnavailable, "Aborted"},
		{codes.Canceled, "", providers.ErrUnavailable, "no usable answer"},
		{codes.Unimplemented, "", providers.ErrUnavailable, "no usable answer"},
	} {
		t.Run(test.code.String(), func(t *testing.T) {
			s.Intercept(answer(nil, status.Error(test.code, test.text+" "+dataKey64)))
			before := s.Calls()
			_, err := p.Unwrap(t.Context(), someKey, []byte("blob"), nil)
			fails(t, err, test.want, test.phrase)
			if calls := s.Calls() - before; calls != 1 {
				t.Errorf("%d calls", calls)
			}
		})
	}
}

func TestWordsInANameDoNotChangeAnError(t *testing.T) {
	s := gcptest.Start(t)
	p := at(t, s.Endpoint)
	for _, word := range []string{"general-purpose", "checksum", "crc32c", "ciphertext"} {
		key := gcptest.KeyRing + "/cryptoKeys/" + word
		for refusal, want := range map[error]error{
			status.Errorf(codes.FailedPrecondition,
				"%s/cryptoKeyVersions/1 is not enabled, current state is: DISABLED.",
				key): providers.ErrVersionDisabled,
			status.Errorf(codes.FailedPrecondition, "Billing is not enabled for '%s'.", key): providers.ErrKeyDisabled,
			status.Errorf(codes.InvalidArgument,
				"Decryption failed for %s.", key): providers.ErrBadCiphertext,
			status.Errorf(codes.InvalidArgument, "Resource name [%s] is malformed.", key): providers.ErrInvalid,
		} {
			s.Intercept(answer(nil, refusal))
			_, err := p.Unwrap(t.Context(), key, []byte("blob"), nil)
			if !errors.Is(err, want) || !maps.Equal(fault.Metadata(err), fault.Metadata(want)) {
				t.Errorf("%v: got %v, want %v", refusal, err, want)
			}
		}
	}
}

func TestExternalKeyManagerFailuresAreToldApart(t *testing.T) {
	s := gcptest.Start(t)
	p := at(t, s.Endpoint)
	for domain, want := range map[string]error{
		"EXTERNAL_UNAVAILABLE":       fault.ErrKeyStoreDown,
		"EXTERNAL_PERMISSION_DENIED": providers.ErrKeyDisabled,
		"EXTERNAL_NOT_FOUND":         providers.ErrKeyDisabled,
	} {
		violations := []*errdetails.PreconditionFailure_Violation{{}, {Type: domain}}
		failure := &errdetails.PreconditionFailure{Violations: violations}
		refusal, err := status.New(codes.FailedPrecondition, "").WithDetails(failure)
		testutil.Must(t, err)
		s.Intercept(answer(nil, refusal.Err()))
		fails(t, wrap(t, p, someKey), want, "external key manager")
	}
}

func TestRegionIsTheLocation(t *testing.T) {
	p := open(t, gcpkms.Options{}).(providers.Regional)
	for key, want := range map[string]string{"projects/p/locations/asia/keyRings/r/cryptoKeys/k": "asia", "sales": ""} {
		if got := p.Region(key); got != want {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}

func TestWebServerIsAnOutage(t *testing.T) {
	for _, code := range []int{200, 401, 403, 404, 502} {
		server := httptest.NewUnstartedServer(
			http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, dataKey64, code) }),
		)
		server.Config.Protocols = &http.Protocols{}
		server.Config.Protocols.SetUnencryptedHTTP2(true)
		server.Start()
		t.Cleanup(server.Close)
		fails(t, wrap(t, at(t, server.Listener.Addr().String()), someKey), providers.ErrUnavailable, "no usable answer")
	}
}

func TestOnlyTheCallerSetsADeadline(t *testing.T) {
	s := gcptest.Start(t)
	p := at(t, s.Endpoint)
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(time.Minute, cancel).Stop()
	s.Intercept(func(call context.Context, _ any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
		if _, ok := call.Deadline(); ok {
			t.Error("the call has a deadline")
		}
		cancel()
		<-call.Done()
		return nil, call.Err()
	})
	_, err := p.Wrap(ctx, someKey, []byte(dataKey), nil)
	fails(t, err, context.Canceled, "")
}

func TestNewChecksOptions(t *testing.T) {
	for _, test := range []struct {
		opts   gcpkms.Options
		phrase string
	}{
		{gcpkms.Options{Endpoint: "localhost"}, "host and port"},
		{gcpkms.Options{Endpoint: "https://localhost:443"}, "host and port"},
		{gcpkms.Options{Endpoint: accessToken + "@localhost:443"}, "host and port"},
		{gcpkms.Options{Insecure: true}, "needs an endpoint"},
		{gcpkms.Options{Insecure: true, Endpoint: "cloudkms.googleapis.com:443"}, "need TLS"},
		{gcpkms.Options{Insecure: true, Endpoint: "[::1]:9010", CredentialsFile: "file"}, "credentials_file"},
		{gcpkms.Options{KeyRings: []string{someKey}}, "key ring"},
	} {
		_, err := gcpkms.New(test.opts)
		if err == nil || !strings.Contains(err.Error(), test.phrase) {
			t.Fatalf("%+v: got %v", test.opts, err)
		}
		showsNoSecret(t, err.Error())
	}
}
