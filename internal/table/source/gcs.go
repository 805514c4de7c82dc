package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	gcs "google.golang.org/api/storage/v1"
)

const (
	googleHost = "https://storage.googleapis.com"
	gcsToken   = "gcs.oauth2.token" //nolint:gosec // a setting's name
)

type gcsStore struct{ objects *gcs.ObjectsService }

// checkGCSHost keeps a catalog from choosing who gets the user's own token, which is good at Google too.
func checkGCSHost(config, given map[string]string) error {
	host := strings.TrimRight(config[gcsHost], "/")
	if host == "" || host == googleHost || given[gcsHost] != "" || config[gcsToken] != "" || config[gcsNoAuth] == "true" {
		return nil
	}
	return fmt.Errorf("the catalog names a %[1]s and vends no token for it; to send your own Google credentials there, give --property %[1]s=URL", gcsHost)
}

func newGCS(ctx context.Context, properties map[string]string) (store, error) {
	host, err := parseURL(gcsHost, cmp.Or(properties[gcsHost], googleHost), "https", "http")
	if err != nil {
		return nil, err
	}
	login := option.WithScopes(gcs.DevstorageReadOnlyScope)
	switch token := properties[gcsToken]; {
	case properties[gcsNoAuth] == "true":
		login = option.WithoutAuthentication()
	case !keepsSecrets(host):
		return nil, fmt.Errorf("a token would be sent in the clear; give %s an https URL, or --property %s=true", gcsHost, gcsNoAuth)
	case token != "":
		login = option.WithTokenSource(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}))
	}
	service, err := gcs.NewService(ctx, login, option.WithEndpoint(host.JoinPath("storage/v1/").String()), option.WithTelemetryDisabled())
	if err != nil {
		// The cause is not wrapped: a missing file of credentials is no missing object.
		return nil, fmt.Errorf("log in to Google: %s; check GOOGLE_APPLICATION_CREDENTIALS", err.Error())
	}
	return gcsStore{service.Objects}, nil
}

func (s gcsStore) get(ctx context.Context, bucket, key, byteRange string) (reply, error) {
	call := s.objects.Get(bucket, key).Context(ctx)
	call.Header().Set("Range", byteRange)
	response, err := call.Download() //nolint:bodyclose // the caller closes it
	if err == nil {
		return reply{response.Body, response.ContentLength, response.Header.Get("Content-Range"), response.Header.Get("ETag")}, nil
	}
	answer, ok := errors.AsType[*googleapi.Error](err)
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case !ok:
		err = fmt.Errorf("%w: %s", errTransient, err.Error())
	// Only its words tell a missing object from a missing bucket.
	case answer.Code == http.StatusNotFound && strings.Contains(answer.Body, "No such object"):
		err = fs.ErrNotExist
	case answer.Code == http.StatusNotFound:
		err = errors.New("the store answered 404; check the bucket's name")
	case answer.Code == http.StatusRequestedRangeNotSatisfiable:
		err = errNoSuchRange
	case answer.Code == http.StatusTooManyRequests || answer.Code >= http.StatusInternalServerError:
		err = fmt.Errorf("%w with status %d; try again later", errTransient, answer.Code)
	default:
		err = fmt.Errorf("the store answered %d; check the Google credentials, and that they allow storage.objects.get", answer.Code)
	}
	return reply{}, err
}
