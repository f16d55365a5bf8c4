package workloads

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// process is a program that ends with its test.
type process struct {
	t       testing.TB
	command *exec.Cmd
	logPath string
	kill    func() // as by kill -9
	metrics string // a controller's address for them
}

func startProcess(t testing.TB, env []string, program string, args ...string) *process {
	p := &process{t: t, command: exec.Command(program, args...), logPath: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.logPath)
	must(t, err)
	defer log.Close()
	p.command.Stdout, p.command.Stderr = log, log
	p.command.Env = append(env, "AWS_EC2_METADATA_DISABLED=true")
	p.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, p.command.Start())
	p.kill = sync.OnceFunc(func() { _ = errors.Join(p.command.Process.Kill(), p.command.Wait()) })
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			log := p.log()
			t.Logf("the log of %s ends:\n%s", filepath.Base(program), log[max(0, len(log)-6000):])
		}
	})
	return p
}

func (p *process) log() string {
	content, _ := os.ReadFile(p.logPath)
	return string(content)
}

// metric returns a sample's value as it is printed.
func (p *process) metric(name string) string {
	_, rest, _ := strings.Cut(httpGet(p.metrics+"/metrics"), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func httpGet(address string) string {
	response, err := http.Get("http://" + address)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

// nextPort starts at a place of this process's own, so that two runs seldom meet.
var nextPort = struct {
	sync.Mutex
	number int
}{number: 20000 + os.Getpid()%100*100}

// freeAddress stays below the ephemeral ports, which an outgoing connection could take meanwhile.
func freeAddress(t testing.TB) string {
	nextPort.Lock()
	defer nextPort.Unlock()
	for ; nextPort.number < 32000; nextPort.number++ {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", nextPort.number)); err == nil {
			defer listener.Close()
			nextPort.number++
			return listener.Addr().String()
		}
	}
	t.Fatal("no port is free")
	return ""
}
