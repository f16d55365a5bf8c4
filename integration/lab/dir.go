package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Dir is the directory that holds one lab's files, and by which commands find the lab.
type Dir string

const (
	lockFile        = "lab.lock"
	infoFile        = "lab.json"
	envFile         = "env"
	kubeconfigFile  = "kubeconfig"
	adminKubeconfig = "admin.kubeconfig"
	binDir          = "bin"
	workDir         = "work"
	instancesDir    = "instances"

	infoVersion = 1
)

// Info says how to reach a lab that is ready.
type Info struct {
	Version int `json:"version"`
	// Control is the URL of the lab's own server, and AWS that of moto.
	Control string `json:"control"`
	AWS     string `json:"aws"`
	// API is the URL of the load balancer.
	API string `json:"api"`
	// Env is an operator's environment, without PATH.
	Env []string `json:"env"`
}

func (d Dir) path(elements ...string) string {
	return filepath.Join(append([]string{string(d)}, elements...)...)
}

// Bin holds the lab's kops and kubectl.
func (d Dir) Bin() string { return d.path(binDir) }

// Log is the lab's own log.
func (d Dir) Log() string { return d.path(workDir, "lab.log") }

// Kubeconfig is the operator's: its CA and certificate are the cluster's first, and a rotation outdates them.
func (d Dir) Kubeconfig() string { return d.path(kubeconfigFile) }

// AdminKubeconfig works whenever a master does, whatever has happened to the keysets.
func (d Dir) AdminKubeconfig() string { return d.path(adminKubeconfig) }

// Instance is the directory of an instance's credentials and logs.
func (d Dir) Instance(id string) string { return d.path(instancesDir, id) }

// claim locks the directory for as long as the returned file is open, and clears what an earlier lab left.
func (d Dir) claim() (*os.File, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return nil, err
	}
	_, err = os.Stat(d.path(lockFile))
	wasALab := err == nil
	if len(entries) > 0 && !wasALab {
		return nil, fmt.Errorf("%s holds files that are not a lab's: choose a new or empty directory", d)
	}
	lock, err := os.OpenFile(d.path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		lock.Close()
		return nil, fmt.Errorf("a lab is already running in %s: end it with `lab down`, or choose another directory", d)
	}
	// The padding overwrites the whole of an earlier, longer ID.
	_, err = fmt.Fprintf(lock, "%-10d\n", os.Getpid())
	err = errors.Join(err, os.RemoveAll(d.path(infoFile)))
	for _, name := range []string{binDir, workDir, instancesDir} {
		err = errors.Join(err, os.RemoveAll(d.path(name)), os.Mkdir(d.path(name), 0o700))
	}
	return lock, err
}

// owner returns the process ID of the lab that runs in the directory, or 0 if none does.
func (d Dir) owner() (pid int) {
	lock, err := os.Open(d.path(lockFile))
	if err != nil {
		return 0
	}
	defer lock.Close()
	held := syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
	if held {
		_, _ = fmt.Fscan(lock, &pid)
	}
	return pid
}

// Down ends the lab, if one is running, and returns when its processes are gone.
func (d Dir) Down() error {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if pid := d.owner(); pid != 0 {
			_ = syscall.Kill(pid, signal)
		}
		if d.endsWithin(30 * time.Second) {
			return nil
		}
	}
	return fmt.Errorf("the lab in %s, process %d, does not end", d, d.owner())
}

func (d Dir) endsWithin(limit time.Duration) bool {
	deadline := time.Now().Add(limit)
	for d.owner() != 0 {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(20 * time.Millisecond)
	}
	return true
}

// publish writes the files that say the lab is ready.
func (d Dir) publish(info Info) error {
	// An operator's own profile or session would override the lab's keys.
	script := "unset AWS_PROFILE AWS_SESSION_TOKEN\n"
	for _, variable := range info.Env {
		name, value, _ := strings.Cut(variable, "=")
		script += "export " + name + "=" + shellQuote(value) + "\n"
	}
	script += "export PATH=" + shellQuote(d.Bin()) + ":\"$PATH\"\n"
	data, err := json.Marshal(info)
	return errors.Join(err, os.WriteFile(d.path(envFile), []byte(script), 0o600), os.WriteFile(d.path(infoFile), data, 0o600))
}

func shellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// Info reads how to reach the lab.
func (d Dir) Info() (Info, error) {
	var info Info
	data, err := os.ReadFile(d.path(infoFile))
	if err != nil || d.owner() == 0 {
		return info, fmt.Errorf("no lab is ready in %s: start one with `lab up --dir %[1]s`", d)
	}
	if err := json.Unmarshal(data, &info); err != nil || info.Version != infoVersion {
		return info, fmt.Errorf("%s is not of version %d: end the lab with `lab down`, and start it again", d.path(infoFile), infoVersion)
	}
	return info, nil
}
