// Package cloud runs moto, the emulator that is the lab's AWS, and makes clients for it.
package cloud

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"rotator/integration/lab/network"
	"rotator/integration/lab/proc"
)

//go:embed launcher.py
var launcher []byte

// Moto is a running emulator.
type Moto struct {
	*proc.Process
	Endpoint string
}

// Instance is a running EC2 instance.
type Instance struct {
	ID, PrivateIP, Zone, Type string
	LaunchTime                time.Time
	Tags                      map[string]string
	// TargetGroups are the names of those that it is registered in.
	TargetGroups []string
}

// Snapshot is every running instance at one moment.
type Snapshot struct {
	Generation int
	Instances  []Instance
}

// Start runs moto with its files in dir, and waits until it answers.
func Start(ctx context.Context, python, dir, ip string, port int) (*Moto, error) {
	script, log := filepath.Join(dir, "launcher.py"), filepath.Join(dir, "moto.log")
	if err := os.WriteFile(script, launcher, 0o600); err != nil {
		return nil, err
	}
	process, err := proc.Start(proc.Spec{Path: python, Args: []string{script, ip, strconv.Itoa(port)}, Log: log})
	if err != nil {
		return nil, err
	}
	moto := &Moto{Process: process, Endpoint: "http://" + network.Join(ip, port)}
	for {
		if _, err := moto.Next(ctx, 0); err == nil {
			return moto, nil
		}
		select {
		case <-process.Done():
			return nil, fmt.Errorf("moto ended at start; see %s", log)
		case <-ctx.Done():
			process.Stop(0)
			return nil, context.Cause(ctx)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Next waits a while for a snapshot later than the given generation, and otherwise returns the present one.
func (m *Moto) Next(ctx context.Context, after int) (Snapshot, error) {
	return m.ask(ctx, "instances?after="+strconv.Itoa(after))
}

// SetHealthy decides whether an instance passes the health checks of its target groups.
func (m *Moto) SetHealthy(ctx context.Context, id string, healthy bool) error {
	_, err := m.ask(ctx, fmt.Sprintf("health?id=%s&healthy=%t", id, healthy))
	return err
}

func (m *Moto) ask(ctx context.Context, question string) (Snapshot, error) {
	var snapshot Snapshot
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.Endpoint+"/_lab/"+question, nil)
	if err != nil {
		return snapshot, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return snapshot, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return snapshot, fmt.Errorf("moto answered %s", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&snapshot)
	return snapshot, err
}
