package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/keyberg/keyberg/internal/base/httpclient"
	"github.com/keyberg/keyberg/internal/lake"
)

const s3KeyID = "s3.access-key-id"

type s3Store struct{ client *s3.Client }

// OwnAWSConfig returns the process's own AWS settings and credentials. An empty region means the SDK's.
func OwnAWSConfig(ctx context.Context, region string, insecure bool) (aws.Config, error) {
	return awsConfig(ctx, settings{region: region, ownLogin: true, insecure: insecure})
}

func awsConfig(ctx context.Context, setup settings) (aws.Config, error) {
	load := []func(*config.LoadOptions) error{
		config.WithRegion(setup.region),
		config.WithDefaultRegion("us-east-1"),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
			t.MaxIdleConnsPerHost = idleConnections
			// Variables and profiles can move the sources of credentials, such as STS.
			httpclient.Restrict(t, setup.insecure)
		})),
	}
	if !setup.ownLogin {
		load = append(load, config.WithCredentialsProvider(aws.AnonymousCredentials{}))
	}
	return config.LoadDefaultConfig(ctx, load...)
}

func newS3(ctx context.Context, setup settings) (connect, error) {
	cfg, err := awsConfig(ctx, setup)
	if err != nil {
		return nil, fmt.Errorf("load the AWS settings: %s", err.Error())
	}
	// The SDK's client has the authorities of AWS_CA_BUNDLE, but follows a redirect to any server.
	built, ok := cfg.HTTPClient.(*awshttp.BuildableClient)
	if !ok {
		return nil, fmt.Errorf("the AWS settings gave an HTTP client of the unknown type %T", cfg.HTTPClient)
	}
	shared := &http.Client{Transport: built.GetTransport(), CheckRedirect: stayOnServer}
	configure := func(o *s3.Options) {
		o.HTTPClient = shared
		if setup.endpoint != "" {
			o.BaseEndpoint = &setup.endpoint
		}
		o.UsePathStyle = setup.pathStyle == "true" || setup.pathStyle == "" && o.BaseEndpoint != nil
		// A checksum is of a whole object, so it says nothing of a range.
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	}
	client := s3.NewFromConfig(cfg, configure)
	// The endpoint may also have come from the environment or a profile.
	if endpoint := client.Options().BaseEndpoint; endpoint != nil {
		if _, err := lake.ParsePeer("the S3 endpoint", *endpoint, setup.insecure); err != nil {
			return nil, err
		}
	}
	if setup.ownLogin {
		return func(map[string]string) store { return s3Store{client} }, nil
	}
	// Vended credentials share only connections, since a client's signer remembers a key by its id alone.
	return func(config map[string]string) store {
		return s3Store{s3.NewFromConfig(cfg, configure, func(o *s3.Options) {
			o.Credentials = credentials.NewStaticCredentialsProvider(
				config[s3KeyID], config["s3.secret-access-key"], config["s3.session-token"])
		})}
	}, nil
}

func (s s3Store) get(ctx context.Context, bucket, key, byteRange string) (reply, error) {
	out, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key, Range: &byteRange})
	if err == nil {
		length := aws.ToInt64(out.ContentLength)
		return reply{out.Body, length, aws.ToString(out.ContentRange), aws.ToString(out.ETag)}, nil
	}
	return reply{}, s3Failure(ctx, err)
}

func (s s3Store) list(ctx context.Context, q query) (page, error) {
	// XML cannot hold every key, so they are asked for escaped.
	in := &s3.ListObjectsV2Input{Bucket: &q.bucket, Prefix: &q.prefix, EncodingType: types.EncodingTypeUrl}
	if q.token != "" {
		in.ContinuationToken = &q.token
	}
	if !q.deep {
		in.Delimiter = new("/")
	}
	out, err := s.client.ListObjectsV2(ctx, in)
	if err != nil {
		return page{}, s3Failure(ctx, err)
	}
	p := page{next: aws.ToString(out.NextContinuationToken)}
	if aws.ToBool(out.IsTruncated) && p.next == "" {
		return page{}, errors.New("the store cut its list short, and does not say how to go on")
	}
	for _, object := range out.Contents {
		p.entries = append(p.entries, lake.Entry{
			Path: aws.ToString(object.Key), Size: aws.ToInt64(object.Size), Modified: aws.ToTime(object.LastModified),
		})
	}
	for _, folder := range out.CommonPrefixes {
		p.entries = append(p.entries, lake.Entry{Path: aws.ToString(folder.Prefix), IsFolder: true})
	}
	if out.EncodingType == types.EncodingTypeUrl {
		for i, e := range p.entries {
			if p.entries[i].Path, err = url.QueryUnescape(e.Path); err != nil {
				return page{}, fmt.Errorf("the store listed a key that is badly escaped: %w", err)
			}
		}
	}
	return p, nil
}

func s3Failure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	answer, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		// The cause is not wrapped: a missing file of credentials is no missing object.
		return fmt.Errorf("%s; check the AWS credentials and the property %s", err.Error(), s3Endpoint)
	}
	var advice string
	switch answer.ErrorCode() {
	case "NoSuchKey":
		return fs.ErrNotExist
	case "InvalidRange":
		return errNoSuchRange
	case "NoSuchBucket", "NotFound":
		advice = "check the bucket's name and the property " + s3Endpoint
	case "PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException":
		advice = "give the bucket's region as the property " + s3Region
	case "SlowDown", "InternalError", "ServiceUnavailable":
		advice = "try again later"
	default:
		return refusal{fmt.Errorf("the store answered %s; check the AWS credentials, "+
			"and that they allow s3:GetObject and s3:ListBucket", answer.ErrorCode())}
	}
	return fmt.Errorf("the store answered %s; %s", answer.ErrorCode(), advice)
}
