package awskms

import "context"

// BaseEndpoint returns what the SDK would call in place of AWS, if anything.
func BaseEndpoint(ctx context.Context, opts Options) (*string, error) {
	s, err := newSession(ctx, opts)
	if err != nil {
		return nil, err
	}
	return s.client.Options().BaseEndpoint, nil
}
