package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
)

type s3Store struct{ client *s3.Client }

func newS3(ctx context.Context, properties map[string]string) (store, error) {
	load := []func(*config.LoadOptions) error{
		config.WithRegion(cmp.Or(properties[s3Region], properties["client.region"])),
		config.WithDefaultRegion("us-east-1"),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
			t.MaxIdleConnsPerHost = idleConnections
		})),
	}
	if id := properties["s3.access-key-id"]; id != "" {
		vended := credentials.NewStaticCredentialsProvider(id, properties["s3.secret-access-key"], properties["s3.session-token"])
		load = append(load, config.WithCredentialsProvider(vended))
	}
	cfg, err := config.LoadDefaultConfig(ctx, load...)
	if err != nil {
		return nil, fmt.Errorf("load the AWS settings: %s", err.Error())
	}
	return s3Store{s3.NewFromConfig(cfg, func(o *s3.Options) {
		if endpoint := properties[s3Endpoint]; endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		o.UsePathStyle = properties[s3PathStyle] == "true" || properties[s3PathStyle] == "" && o.BaseEndpoint != nil
		// A checksum is of a whole object, so it says nothing of a range.
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})}, nil
}

func (s s3Store) get(ctx context.Context, bucket, key, byteRange string) (reply, error) {
	out, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key, Range: &byteRange})
	if err == nil {
		return reply{out.Body, aws.ToInt64(out.ContentLength), aws.ToString(out.ContentRange), aws.ToString(out.ETag)}, nil
	}
	if ctx.Err() != nil {
		return reply{}, ctx.Err()
	}
	answer, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		// The cause is not wrapped: a missing file of credentials is no missing object.
		return reply{}, fmt.Errorf("%s; check the AWS credentials and --property %s", err.Error(), s3Endpoint)
	}
	advice := "check the AWS credentials, and that they allow s3:GetObject and s3:ListBucket"
	switch answer.ErrorCode() {
	case "NoSuchKey":
		return reply{}, fs.ErrNotExist
	case "InvalidRange":
		return reply{}, errNoSuchRange
	case "NoSuchBucket", "NotFound":
		advice = "check the bucket's name and --property " + s3Endpoint
	case "PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException":
		advice = "give the bucket's region with --property " + s3Region + "=REGION"
	case "SlowDown", "InternalError", "ServiceUnavailable":
		advice = "try again later"
	}
	return reply{}, fmt.Errorf("the store answered %s; %s", answer.ErrorCode(), advice)
}
