// Package s3test runs SeaweedFS, a real S3 server, on loopback for a test.
package s3test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/keyberg/keyberg/internal/testing/awstest"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/process"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// Bucket is the only one.
const Bucket = "lake"

// A Server has an empty [Bucket].
type Server struct {
	// URL is its endpoint.
	URL    string
	client *s3.Client
}

// Start runs a server, whose one account has the credentials that [awstest.Isolate] sets.
func Start(t *testing.T) *Server {
	t.Helper()
	weed := process.Find(t, "weed", `run "make tools", which installs SeaweedFS`)
	awstest.Isolate(t)
	accounts := certtest.File(t, fmt.Sprintf(
		`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], `+
			`"actions": ["Admin", "Read", "Write", "List"]}]}`,
		awstest.AccessKey, awstest.SecretKey))
	args := []string{
		"server", "-dir=" + t.TempDir(), "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=64", "-volume.max=100", "-s3", "-s3.port.iceberg=0", "-s3.config=" + accounts,
	}
	var port int
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		port = process.FreePorts(t)
		args = append(args, fmt.Sprintf("-%s.port=%d", part, port), fmt.Sprintf("-%s.port.grpc=%d", part, port+1))
		// It names sockets after its ports, and leaves them behind.
		for _, socket := range []string{fmt.Sprintf("%s-%d", part, port), fmt.Sprintf("%s-grpc-%d", part, port+1)} {
			t.Cleanup(func() { _ = os.Remove("/tmp/seaweedfs-" + socket + ".sock") })
		}
	}
	s := &Server{URL: fmt.Sprint("http://127.0.0.1:", port)}
	s.client = s3.New(s3.Options{
		BaseEndpoint: &s.URL, UsePathStyle: true, Region: "us-east-1", RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(awstest.AccessKey, awstest.SecretKey, ""),
	})
	process.Start(t, []string{"AWS_EC2_METADATA_DISABLED=true"}, weed, args...).Await(func() error {
		_, err := s.client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new(Bucket)})
		return err
	})
	return s
}

// Put stores an object in [Bucket], and returns its URL.
func (s *Server) Put(t *testing.T, key string, content []byte) string {
	t.Helper()
	_, err := s.client.PutObject(t.Context(),
		&s3.PutObjectInput{Bucket: new(Bucket), Key: &key, Body: bytes.NewReader(content)})
	testutil.Must(t, err)
	return "s3://" + Bucket + "/" + key
}

// Objects returns the content of each object in [Bucket] whose key begins with prefix, by its URL.
func (s *Server) Objects(t *testing.T, prefix string) map[string][]byte {
	t.Helper()
	objects := map[string][]byte{}
	pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{Bucket: new(Bucket), Prefix: &prefix})
	for pages.HasMorePages() {
		page, err := pages.NextPage(t.Context())
		testutil.Must(t, err)
		for _, listed := range page.Contents {
			object, err := s.client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: new(Bucket), Key: listed.Key})
			testutil.Must(t, err)
			content, err := io.ReadAll(object.Body)
			testutil.Must(t, err)
			testutil.Must(t, object.Body.Close())
			objects["s3://"+Bucket+"/"+*listed.Key] = content
		}
	}
	return objects
}

// PutDir stores a folder's files under prefix, and returns the URL of that.
func (s *Server) PutDir(t *testing.T, prefix, dir string) string {
	t.Helper()
	files := os.DirFS(dir)
	testutil.Must(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, path)
		if err == nil {
			s.Put(t, prefix+"/"+path, content)
		}
		return err
	}))
	return "s3://" + Bucket + "/" + prefix
}
