package model

import (
	"context"

	"rotator/internal/probe"
)

// List finds no way to etcd. The lab reads a real one.
func (network) List(context.Context, probe.Request, string, func(probe.Stored)) error {
	return errUnreachable
}
