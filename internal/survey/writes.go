package survey

import (
	"context"

	"rotator/internal/roll"
)

// Forget has the next survey ask the cloud.
func (s *Surveyor) Forget() { s.Listing.Forget() }

// Following returns a cloud after whose writes the next survey asks again. One that failed may have happened all the same.
func (s *Surveyor) Following(account roll.Cloud) roll.Cloud { return followed{account, s} }

type followed struct {
	roll.Cloud
	surveyor *Surveyor
}

func (c followed) Detach(ctx context.Context, group string, ids []string) error {
	defer c.surveyor.Forget()
	return c.Cloud.Detach(ctx, group, ids)
}

func (c followed) Terminate(ctx context.Context, ids []string) error {
	defer c.surveyor.Forget()
	return c.Cloud.Terminate(ctx, ids)
}
