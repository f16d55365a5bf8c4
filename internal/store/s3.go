package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"rotator/internal/fault"
)

const (
	// defaultRegion is where to ask for a bucket's region when none is configured.
	defaultRegion = "us-east-1"
	// largestObject is four times the checkpoint of a rotation of 5,000 nodes.
	largestObject = 8 << 20
)

// S3 is the real Store. It takes the same environment variables as kOps.
type S3 struct {
	config   aws.Config
	endpoint string

	mu      sync.Mutex // never held across a request, which could stall the lease's renewal behind it
	buckets map[string]*bucket
}

type bucket struct {
	*s3.Client
	name       *string
	encryption atomic.Pointer[types.ServerSideEncryption] // nil until the bucket was asked
}

// NewS3 returns a store that finds each bucket's region by itself.
func NewS3(config aws.Config) (*S3, error) {
	s := &S3{config: config.Copy(), endpoint: os.Getenv("S3_ENDPOINT"), buckets: map[string]*bucket{}}
	s.config.Region = cmp.Or(config.Region, defaultRegion)
	if s.endpoint == "" {
		return s, nil
	}
	id, secret := os.Getenv("S3_ACCESS_KEY_ID"), os.Getenv("S3_SECRET_ACCESS_KEY")
	if id == "" || secret == "" {
		return nil, fault.Usage.Errorf("S3_ENDPOINT is set without its keys").WithHint("set S3_ACCESS_KEY_ID and S3_SECRET_ACCESS_KEY, as for kOps")
	}
	s.config.Region = cmp.Or(os.Getenv("S3_REGION"), defaultRegion)
	s.config.Credentials = credentials.NewStaticCredentialsProvider(id, secret, "")
	return s, nil
}

// Get implements Store.
func (s *S3) Get(ctx context.Context, url string) (Object, error) {
	b, key, err := s.locate(ctx, url)
	if err != nil {
		return Object{}, err
	}
	reply, err := b.GetObject(ctx, &s3.GetObjectInput{Bucket: b.name, Key: &key})
	if err != nil {
		return Object{}, explain("reading", url, err)
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(io.LimitReader(reply.Body, largestObject+1))
	if err != nil {
		return Object{}, explain("reading", url, err)
	}
	if len(data) > largestObject {
		return Object{}, fault.Refused.Errorf("%s is larger than %d MiB, the most that rotator reads", url, largestObject>>20).
			WithHint("restore the file, for instance from the bucket's earlier versions")
	}
	now, told := awsmiddleware.GetServerTime(reply.ResultMetadata)
	if !told || reply.LastModified == nil {
		return Object{}, fmt.Errorf("reading %s: the store does not tell its time, which the lease needs", url)
	}
	return Object{data, aws.ToString(reply.ETag), *reply.LastModified, now}, nil
}

// TryConditionalRead returns ErrUnconditional if the store hands out an object whose version was not the one asked for.
func (s *S3) TryConditionalRead(ctx context.Context, url string) error {
	b, key, err := s.locate(ctx, url)
	if err != nil {
		return err
	}
	reply, err := b.GetObject(ctx, &s3.GetObjectInput{Bucket: b.name, Key: &key, IfMatch: new(noVersion)})
	if err == nil {
		reply.Body.Close()
		return orIgnored(nil, "If-Match on a read")
	}
	if err := explain("reading", url, err); !errors.Is(err, ErrConflict) {
		return err
	}
	return nil
}

// List implements Store.
func (s *S3) List(ctx context.Context, folder string) ([]string, error) {
	b, prefix, err := s.locate(ctx, strings.TrimRight(folder, "/")+"/")
	if err != nil {
		return nil, err
	}
	var urls []string
	for pages := s3.NewListObjectsV2Paginator(b, &s3.ListObjectsV2Input{Bucket: b.name, Prefix: &prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, explain("listing", folder, err)
		}
		for _, object := range page.Contents {
			if key := aws.ToString(object.Key); !strings.HasSuffix(key, "/") {
				urls = append(urls, "s3://"+*b.name+"/"+key)
			}
		}
	}
	return urls, nil
}

// Put implements Store.
func (s *S3) Put(ctx context.Context, url string, data []byte, version string) (string, error) {
	b, key, err := s.locate(ctx, url)
	if err != nil {
		return "", err
	}
	input := &s3.PutObjectInput{
		Bucket: b.name, Key: &key, Body: bytes.NewReader(data), IfMatch: &version,
		ServerSideEncryption: b.encryptionOfWrites(ctx), ACL: types.ObjectCannedACL(strings.TrimSpace(os.Getenv("KOPS_STATE_S3_ACL"))),
	}
	if version == Absent {
		input.IfMatch, input.IfNoneMatch = nil, new("*")
	}
	reply, err := b.PutObject(ctx, input)
	if err != nil {
		return "", explain("writing", url, err)
	}
	return aws.ToString(reply.ETag), nil
}

// Delete implements Store.
func (s *S3) Delete(ctx context.Context, url string) error {
	b, key, err := s.locate(ctx, url)
	if err != nil {
		return err
	}
	if _, err := b.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.name, Key: &key}); err != nil {
		return explain("deleting", url, err)
	}
	return nil
}

// encryptionOfWrites follows kOps: AES256, unless the bucket is known to have a default.
func (b *bucket) encryptionOfWrites(ctx context.Context) types.ServerSideEncryption {
	if known := b.encryption.Load(); known != nil {
		return *known
	}
	encryption := types.ServerSideEncryptionAes256
	if b.hasDefaultEncryption(ctx) {
		encryption = ""
	}
	if ctx.Err() == nil { // a question that was cut short is asked again
		b.encryption.Store(&encryption)
	}
	return encryption
}

func (b *bucket) hasDefaultEncryption(ctx context.Context) bool {
	reply, err := b.GetBucketEncryption(ctx, &s3.GetBucketEncryptionInput{Bucket: b.name})
	return err == nil && reply.ServerSideEncryptionConfiguration != nil && len(reply.ServerSideEncryptionConfiguration.Rules) > 0
}

func (s *S3) locate(ctx context.Context, url string) (*bucket, string, error) {
	path, isS3 := strings.CutPrefix(url, "s3://")
	if !isS3 {
		return nil, "", fault.Refused.Errorf("%s is not in S3, the only store that rotator supports", url).WithHint("follow kOps' own procedure")
	}
	name, key, _ := strings.Cut(path, "/")
	s.mu.Lock()
	known := s.buckets[name]
	s.mu.Unlock()
	if known != nil {
		return known, key, nil
	}
	region, err := s.regionOf(ctx, name)
	if err != nil {
		return nil, "", explain("finding", "s3://"+name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buckets[name] = &bucket{Client: s.client(region), name: &name}
	return s.buckets[name], key, nil
}

func (s *S3) client(region string) *s3.Client {
	return s3.NewFromConfig(s.config, func(options *s3.Options) {
		options.Region, options.DisableLogOutputChecksumValidationSkipped = region, true
		if s.endpoint != "" {
			options.BaseEndpoint, options.UsePathStyle = &s.endpoint, true
			options.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		}
	})
}

// regionOf relies on S3 naming a bucket's region even as it redirects or refuses.
func (s *S3) regionOf(ctx context.Context, name string) (string, error) {
	if s.endpoint != "" {
		return s.config.Region, nil
	}
	reply, err := s.client(s.config.Region).HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &name})
	if err == nil {
		return cmp.Or(aws.ToString(reply.BucketRegion), s.config.Region), nil
	}
	if failure, answered := errors.AsType[*smithyhttp.ResponseError](err); answered {
		if region := failure.Response.Header.Get("x-amz-bucket-region"); region != "" {
			return region, nil
		}
	}
	return "", err
}

func explain(doing, url string, err error) error {
	var code string
	if failure, answered := errors.AsType[smithy.APIError](err); answered {
		code = failure.ErrorCode()
	}
	failure, answered := errors.AsType[*smithyhttp.ResponseError](err)
	switch {
	case code == "NoSuchBucket" || code == "NotFound":
		return fault.Usage.Errorf("%s %s: there is no such bucket", doing, url).WithHint("check --state or KOPS_STATE_STORE")
	case code == "NoSuchKey":
		err = ErrNotFound
	case answered && (failure.HTTPStatusCode() == http.StatusPreconditionFailed || failure.HTTPStatusCode() == http.StatusConflict):
		err = ErrConflict
	}
	return fmt.Errorf("%s %s: %w", doing, url, err)
}
