package node

import (
	"encoding/json"
	"net"
	"testing"
	"time"

	"rotator/integration/lab/report"
	"rotator/integration/lab/traffic"
)

func TestAFailedCallAfterAWriteIsNoWrite(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	meter := report.NewMeter()
	go NewPods(meter, nil).TakeReports(t.Context(), listener)
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	// What is not sent is not counted, which the loop below reports.
	stream := json.NewEncoder(conn)
	_ = stream.Encode(traffic.Identity{Name: "counter-0"})
	_ = stream.Encode(traffic.Result{Wrote: 1})
	_ = stream.Encode(traffic.Result{Kind: report.Unavailable})
	for deadline := time.Now().Add(time.Minute); meter.Report().Unavailable == 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	if got := meter.Report(); got.Unavailable != 1 || got.Writes != 1 || got.LostWrites != 0 {
		t.Errorf("got %+v", got)
	}
}
