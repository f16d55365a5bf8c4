package connect

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// callerOf asks whose credentials these are, which needs no permission.
func callerOf(client *sts.Client) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		identity, err := client.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
		if err != nil {
			return "", err
		}
		return aws.ToString(identity.Arn), nil
	}
}
