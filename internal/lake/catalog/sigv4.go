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

// A signer adds AWS's Signature Version 4 to a request with this body.
type signer func(r *http.Request, body string) error

// newSigner fails at once if there are no credentials.
func newSigner(ctx context.Context, cfg aws.Config, service string) (signer, error) {
	retrieve := func(ctx context.Context) (aws.Credentials, error) {
		credentials, err := cfg.Credentials.Retrieve(ctx)
		if err != nil {
			return credentials, fmt.Errorf("%s; check the AWS credentials, with which requests are signed", err.Error())
		}
		return credentials, nil
	}
	if _, err := retrieve(ctx); err != nil {
		return nil, err
	}
	return func(r *http.Request, body string) error {
		// A session may outlast credentials, which the SDK keeps and renews.
		credentials, err := retrieve(r.Context())
		if err != nil {
			return err
		}
		hash := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
		r.Header.Set("X-Amz-Content-Sha256", hash)
		return v4.NewSigner().SignHTTP(r.Context(), credentials, r, hash, service, cfg.Region, time.Now())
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
			// The cause is not wrapped: a missing file of credentials is no missing file of the table.
			return aws.Config{}, fmt.Errorf("load the AWS settings: %s", err.Error())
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
		return refusal("it needs a signer who may load the table; " + check)
	}
	return errors.New("it does not take the signature; " + check)
}
