package lab

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"rotator/integration/lab/report"
)

// Control is something that a test can do to a running lab.
type Control string

// The controls, each of which is also a subcommand.
const (
	Reset             Control = "reset"
	CrashControlPlane Control = "crash-control-plane"
	BlockInstances    Control = "block-instances"
	AllowInstances    Control = "allow-instances"
)

func (l *lab) controlHandler() http.Handler {
	mux := http.NewServeMux()
	for control, act := range map[Control]func(){
		Reset:             l.meter.Reset,
		CrashControlPlane: l.crashMasters,
		BlockInstances:    func() { l.instancesBlocked.Store(true) },
		AllowInstances:    func() { l.instancesBlocked.Store(false) },
	} {
		mux.HandleFunc("POST /"+string(control), func(http.ResponseWriter, *http.Request) { act() })
	}
	mux.HandleFunc("POST /report", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(l.meter.Report()) })
	mux.HandleFunc("POST /etcd", l.serveEtcd)
	mux.HandleFunc("GET /kops/", serveKopsRelease)
	return mux
}

func (l *lab) serveEtcd(w http.ResponseWriter, r *http.Request) {
	m, err := l.masters.newest()
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	output, err := m.etcdctl(r.Context(), "--write-out=json", "get", "--prefix", "--", r.FormValue("prefix"))
	if err != nil {
		http.Error(w, "etcdctl: "+err.Error(), http.StatusBadGateway)
		return
	}
	_, _ = w.Write(output)
}

// ask calls the controlHandler of the lab that runs in the directory.
func (d Dir) ask(path string) ([]byte, error) {
	info, err := d.Info()
	if err != nil {
		return nil, err
	}
	response, err := http.Post(info.Control+"/"+path, "", nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the lab answered %s: %s", response.Status, body)
	}
	return body, err
}

// Do applies a control, and returns once it holds.
func (d Dir) Do(control Control) error {
	_, err := d.ask(string(control))
	return err
}

// Report fetches the lab's counts.
func (d Dir) Report() (report.Report, error) {
	var counts report.Report
	body, err := d.ask("report")
	if err == nil {
		err = json.Unmarshal(body, &counts)
	}
	return counts, err
}

// Etcd returns the values under a prefix of the main etcd cluster, as they are stored.
func (d Dir) Etcd(prefix string) (map[string][]byte, error) {
	body, err := d.ask("etcd?prefix=" + url.QueryEscape(prefix))
	if err != nil {
		return nil, err
	}
	var answer struct{ KVs []struct{ Key, Value []byte } }
	err = json.Unmarshal(body, &answer)
	values := map[string][]byte{}
	for _, kv := range answer.KVs {
		values[string(kv.Key)] = kv.Value
	}
	return values, err
}
