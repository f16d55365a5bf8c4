package connect

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"

	"rotator/internal/fault"
	"rotator/internal/store"
)

// Stores reaches state stores without reading any cluster's spec.
func Stores(ctx context.Context) (*store.S3, error) {
	awsConfig, err := loadAWS(ctx)
	if err != nil {
		return nil, err
	}
	return store.NewS3(stoppingAtDenials(awsConfig))
}

func loadAWS(ctx context.Context, options ...func(*config.LoadOptions) error) (aws.Config, error) {
	awsConfig, err := config.LoadDefaultConfig(ctx, append(options, config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(awsTimeout)))...)
	if err != nil {
		return awsConfig, fault.Usage.Errorf("reading the AWS configuration: %w", err).WithHint("check AWS_PROFILE and ~/.aws/config")
	}
	return awsConfig, nil
}

// StateStoreURL returns the one spelling of a state store that was typed in any.
func StateStoreURL(typed string) (string, error) {
	typed = strings.TrimSpace(typed)
	match := stateStoreURL.FindStringSubmatch(typed)
	if match == nil {
		return "", fault.Usage.Errorf("the state store %q is not an S3 URL", typed).WithHint("it looks like s3://BUCKET or s3://BUCKET/FOLDER; rotator supports no other store")
	}
	return "s3://" + match[1], nil
}
