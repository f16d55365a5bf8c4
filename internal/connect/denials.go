package connect

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/smithy-go/middleware"

	"rotator/internal/fault"
	awscloud "rotator/pkg/cloud/aws"
)

// deniedAction is how AWS names what is missing, which may be a second action such as kms:Decrypt.
var deniedAction = regexp.MustCompile(`not authorized to perform:? ([\w-]+:\w+)`)

// iamNames turns the SDK's names of services and requests into IAM's.
var iamNames = strings.NewReplacer(" v2", "", " ", "", "ListObjectsV2", "ListBucket")

// stoppingAtDenials gives each denial an exit code, which keeps every loop from trying it again.
func stoppingAtDenials(config aws.Config) aws.Config {
	decide := middleware.InitializeMiddlewareFunc("StopAtDenial", func(ctx context.Context, input middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		output, metadata, err := next.HandleInitialize(ctx, input)
		if !awscloud.IsDenial(err) {
			return output, metadata, err
		}
		var named string
		if match := deniedAction.FindStringSubmatch(err.Error()); match != nil {
			named = match[1]
		}
		action := cmp.Or(named, iamNames.Replace(strings.ToLower(awsmiddleware.GetServiceID(ctx))+":"+awsmiddleware.GetOperationName(ctx)))
		return output, metadata, fault.Failed.Errorf("%w", err).WithHint("allow %s (see docs/iam.md), then run the same command again", action)
	})
	config.APIOptions = append(slices.Clone(config.APIOptions), func(stack *middleware.Stack) error { return stack.Initialize.Add(decide, middleware.After) })
	return config
}
