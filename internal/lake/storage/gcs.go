package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/http"
	"strings"
	"time"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	gcs "google.golang.org/api/storage/v1"
	googlehttp "google.golang.org/api/transport/http"

	"github.com/keyberg/keyberg/internal/lake"
)

const (
	googleHost = "https://storage.googleapis.com"
	gcsToken   = "gcs.oauth2.token" //nolint:gosec // a setting's name
)

type gcsStore struct {
	objects *gcs.ObjectsService
	// vended is a catalog's token, for a client with no login of its own.
	vended string
}

func newGCS(ctx context.Context, setup settings) (connect, error) {
	endpoint := googleEndpoint(setup)
	if _, err := lake.ParsePeer(gcsHost, endpoint, setup.insecure); err != nil {
		return nil, err
	}
	login := option.WithoutAuthentication()
	if setup.ownLogin {
		login = option.WithScopes(gcs.DevstorageReadOnlyScope)
	}
	client, _, err := googlehttp.NewClient(ctx, login, option.WithTelemetryDisabled())
	if err != nil {
		// The cause is not wrapped: a missing file of credentials is no missing object.
		return nil, fmt.Errorf("log in to Google: %s; check GOOGLE_APPLICATION_CREDENTIALS", err.Error())
	}
	client.CheckRedirect = stayOnServer
	service, err := gcs.NewService(ctx, option.WithHTTPClient(client), option.WithEndpoint(endpoint+"/storage/v1/"))
	if err != nil {
		return nil, err
	}
	return func(config map[string]string) store {
		if config[gcsNoAuth] == "true" {
			return gcsStore{objects: service.Objects}
		}
		return gcsStore{service.Objects, config[gcsToken]}
	}, nil
}

func (s gcsStore) authorize(header http.Header) {
	if s.vended != "" {
		header.Set("Authorization", "Bearer "+s.vended)
	}
}

func (s gcsStore) get(ctx context.Context, bucket, key, byteRange string) (reply, error) {
	call := s.objects.Get(bucket, key).Context(ctx)
	call.Header().Set("Range", byteRange)
	s.authorize(call.Header())
	response, err := call.Download() //nolint:bodyclose // the caller closes it
	if err == nil {
		header := response.Header
		return reply{response.Body, response.ContentLength, header.Get("Content-Range"), header.Get("ETag")}, nil
	}
	return reply{}, gcsFailure(ctx, err, "storage.objects.get")
}

func (s gcsStore) list(ctx context.Context, q query) (page, error) {
	call := s.objects.List(q.bucket).Context(ctx).Prefix(q.prefix)
	call.Fields("nextPageToken", "prefixes", "items(name,size,updated)")
	if q.token != "" {
		call.PageToken(q.token)
	}
	if !q.deep {
		call.Delimiter("/")
	}
	s.authorize(call.Header())
	out, err := call.Do()
	if err != nil {
		return page{}, gcsFailure(ctx, err, "storage.objects.list")
	}
	p := page{next: out.NextPageToken}
	for _, object := range out.Items {
		modified, err := time.Parse(time.RFC3339, object.Updated)
		if err != nil {
			return page{}, fmt.Errorf("the store listed a time that is not one: %w", err)
		}
		size := int64(min(object.Size, math.MaxInt64)) //nolint:gosec // it is bounded
		p.entries = append(p.entries, lake.Entry{Path: object.Name, Size: size, Modified: modified})
	}
	for _, folder := range out.Prefixes {
		p.entries = append(p.entries, lake.Entry{Path: folder, IsFolder: true})
	}
	return p, nil
}

// gcsFailure takes the permission that the request needed.
func gcsFailure(ctx context.Context, err error, permission string) error {
	answer, ok := errors.AsType[*googleapi.Error](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case !ok:
		return fmt.Errorf("%w: %s", errTransient, err.Error())
	// Only its words tell a missing object from a missing bucket.
	case answer.Code == http.StatusNotFound && strings.Contains(answer.Body, "No such object"):
		return fs.ErrNotExist
	case answer.Code == http.StatusNotFound:
		return errors.New("the store answered 404; check the bucket's name")
	case answer.Code == http.StatusRequestedRangeNotSatisfiable:
		return errNoSuchRange
	case answer.Code == http.StatusTooManyRequests || answer.Code >= http.StatusInternalServerError:
		return fmt.Errorf("%w with status %d; try again later", errTransient, answer.Code)
	default:
		return refusal{fmt.Errorf("the store answered %d; check the Google credentials, "+
			"and that they allow %s", answer.Code, permission)}
	}
}
