package connect

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/aws-sdk-go-v2/service/sts/types"

	"rotator/internal/probe"
)

// shortestSession is the least that STS grants, in seconds.
const shortestSession = 900

// webIdentity is the real probe.STS.
type webIdentity struct{ client *sts.Client }

func (w webIdentity) AssumeRole(ctx context.Context, role, token string) error {
	_, err := w.client.AssumeRoleWithWebIdentity(ctx, &sts.AssumeRoleWithWebIdentityInput{
		RoleArn: &role, WebIdentityToken: &token, RoleSessionName: new("rotator-probe"), DurationSeconds: aws.Int32(shortestSession),
	})
	if refused, is := errors.AsType[*types.InvalidIdentityTokenException](err); is {
		return fmt.Errorf("%w: %s", probe.ErrTokenRefused, refused.ErrorMessage())
	}
	return err
}
