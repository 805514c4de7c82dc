package catalog

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/keyberg/keyberg/internal/lake/storage"
)

// A signer adds AWS's Signature Version 4 to a request. That has no body, since a signer never asks for a token.
type signer func(*http.Request) error

// newSigner takes the process's own credentials.
func newSigner(ctx context.Context, opts Options) (signer, error) {
	cfg, err := opts.Logins.awsConfig(ctx, awsSettings{opts.SigningRegion, opts.Insecure})
	if err != nil {
		// The cause is not wrapped: a missing file of credentials is no missing file of the table.
		return nil, fmt.Errorf("load the AWS settings: %s", err.Error())
	}
	credentials, err := cfg.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s; check the AWS credentials, with which requests are signed", err.Error())
	}
	hash := fmt.Sprintf("%x", sha256.Sum256(nil))
	return func(r *http.Request) error {
		r.Header.Set("X-Amz-Content-Sha256", hash)
		return v4.NewSigner().SignHTTP(r.Context(), credentials, r, hash, opts.SigningName, cfg.Region, time.Now())
	}, nil
}

type awsSettings struct {
	region   string
	insecure bool
}

// awsConfig keeps the SDK's config, which holds the credentials and renews them.
func (l *Logins) awsConfig(ctx context.Context, settings awsSettings) (aws.Config, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.aws.Credentials == nil || l.awsFor != settings {
		// The config outlives the call that first needs it.
		cfg, err := storage.OwnAWSConfig(context.WithoutCancel(ctx), settings.region, settings.insecure)
		if err != nil {
			return aws.Config{}, err
		}
		l.aws = cfg
		l.awsFor = settings
	}
	return l.aws, nil
}

// signingAdvice tells a refused table from a refused signature. AWS answers both with 403.
func signingAdvice(a answer) error {
	const check = "check the AWS credentials, and the signing name and region"
	kind := a.header.Get("X-Amzn-Errortype")
	aboutTable := kind == "" || strings.Contains(kind, "AccessDenied") || strings.Contains(kind, "Forbidden")
	if a.status == http.StatusForbidden && aboutTable {
		return noTable("it needs a signer who may load the table; " + check)
	}
	return errors.New("it does not take the signature; " + check)
}
