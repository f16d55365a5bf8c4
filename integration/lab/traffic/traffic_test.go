package traffic

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"rotator/integration/lab/report"
)

func TestAnOutageIsUnavailableOnlyAfterTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		began, tries := time.Now(), 0
		var got Result
		Client{
			Dial: func(context.Context) (net.Conn, error) {
				tries++
				return nil, errors.New("refused")
			},
			Turn: func(context.Context) error { return nil },
			Done: func(result Result) {
				got = result
				stop()
			},
		}.Run(ctx)
		if took := time.Since(began); got.Kind != report.Unavailable || took != 10*time.Second || tries != 11 {
			t.Errorf("got %+v after %s and %d tries, want unavailable after 10s and 11 tries", got, took, tries)
		}
	})
}
