package cloud

import (
	"context"
	"encoding/base64"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	// Region is the only one that the lab watches.
	Region = "us-east-1"
	// EndpointVariable is the environment variable that holds moto's address.
	EndpointVariable = "AWS_ENDPOINT_URL"
	// moto accepts any key.
	accessKey = "lab"
)

// Clients talk to one moto.
type Clients struct {
	Config      aws.Config
	S3          *s3.Client
	EC2         *ec2.Client
	AutoScaling *autoscaling.Client
	ELB         *elasticloadbalancingv2.Client
}

// NewClients makes clients that ignore the caller's own AWS configuration.
func NewClients(endpoint string) Clients {
	config := aws.Config{
		Region:       Region,
		BaseEndpoint: &endpoint,
		Credentials:  credentials.NewStaticCredentialsProvider(accessKey, accessKey, ""),
	}
	return Clients{
		Config:      config,
		S3:          s3.NewFromConfig(config, func(o *s3.Options) { o.UsePathStyle = true }),
		EC2:         ec2.NewFromConfig(config),
		AutoScaling: autoscaling.NewFromConfig(config),
		ELB:         elasticloadbalancingv2.NewFromConfig(config),
	}
}

// Env points the AWS SDKs and kOps at moto.
func Env(endpoint string) []string {
	return []string{
		"AWS_EC2_METADATA_DISABLED=true",
		EndpointVariable + "=" + endpoint,
		"AWS_REGION=" + Region,
		"AWS_ACCESS_KEY_ID=" + accessKey,
		"AWS_SECRET_ACCESS_KEY=" + accessKey,
		"S3_ENDPOINT=" + endpoint,
		"S3_REGION=" + Region,
		"S3_ACCESS_KEY_ID=" + accessKey,
		"S3_SECRET_ACCESS_KEY=" + accessKey,
	}
}

// UserData is what an instance was launched with.
func (c Clients) UserData(ctx context.Context, id string) ([]byte, error) {
	out, err := c.EC2.DescribeInstanceAttribute(ctx, &ec2.DescribeInstanceAttributeInput{
		InstanceId: &id,
		Attribute:  ec2types.InstanceAttributeNameUserData,
	})
	if err != nil || out.UserData == nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(aws.ToString(out.UserData.Value))
}
