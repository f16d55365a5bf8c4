package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"rotator/integration/lab"
)

// daemonName is what `up` calls the copy of itself that stays behind.
const daemonName = "lab-daemon"

func upCommand() *cobra.Command {
	var options lab.Options
	var attached bool
	cmd := inDir("up", "Start a lab, and return when its cluster is ready", func(dir lab.Dir) error {
		if !attached && os.Args[0] != daemonName {
			return startDaemon(dir)
		}
		return serve(dir, options, attached)
	})
	flags := cmd.Flags()
	flags.IntVar(&options.Masters, "masters", 3, "the number of masters, from 1 to 3")
	flags.IntVar(&options.Nodes, "nodes", 3, "the number of nodes")
	flags.DurationVar(&options.BootTime, "boot-time", 0, "how long each replacement waits before it boots")
	flags.BoolVar(&options.Real, "real", false, "boot every instance with kOps' own nodeup and kops-controller (needs root)")
	flags.StringVar(&options.EtcdManager, "etcd-manager", "", "with --real: the path of a real etcd-manager, to use instead of the stand-in")
	flags.DurationVar(&options.APINameLag, "api-name-lag", 0, "with --real: reach the API by a name that follows the masters this much later")
	flags.BoolVar(&options.Kubelets, "kubelets", false, "give nodes a real kubelet and containerd (needs root)")
	flags.StringToStringVar(&options.Images, "image", nil, "NAME=PATH: give real kubelets an image that runs this static binary")
	flags.StringVar(&options.Kops, "kops", "", "the path of a real kops, to use instead of the stand-in")
	flags.BoolVar(&options.Terraform, "terraform", false, "pin groups to template versions, which only the stand-in terraform moves on")
	flags.BoolVar(&options.NoWorkloads, "no-workloads", false, "start no sample workloads")
	flags.BoolVar(&options.NoEncryption, "no-encryption", false, "leave Secrets in etcd unencrypted")
	flags.BoolVar(&options.NoTokenFile, "no-token-file", false, "do not accept kOps' static tokens")
	flags.StringVar(&options.Tools, "tools", lab.DefaultTools(), "the directory of etcd, Kubernetes and moto; also $LAB_TOOLS")
	flags.BoolVar(&attached, "attached", false, "stay in the foreground, and end when standard input does")
	return cmd
}

// serve is the lab's own process. It says that it is ready by closing its output.
func serve(dir lab.Dir, options lab.Options, attached bool) error {
	if options.Real && options.Kops == "" {
		options.Kops = lab.BuiltKops(options.Tools)
	}
	if err := errors.Join(makeAbsolute(&options.Tools), makeAbsolute(&options.Kops), makeAbsolute(&options.EtcdManager)); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if attached {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			stop()
		}()
	}
	return lab.Run(ctx, dir, options, func() { redirectOutput(dir.Log()) })
}

// makeAbsolute leaves an empty path empty.
func makeAbsolute(path *string) (err error) {
	if *path != "" {
		*path, err = filepath.Abs(*path)
	}
	return err
}

// redirectOutput closes standard output and error by putting a file in their place.
func redirectOutput(path string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return
	}
	defer file.Close()
	_ = unix.Dup2(int(file.Fd()), unix.Stdout)
	_ = unix.Dup2(int(file.Fd()), unix.Stderr)
}

// startDaemon runs this command again in a session of its own, and waits for it to close its output.
func startDaemon(dir lab.Dir) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	daemon := &exec.Cmd{Path: self, Args: append([]string{daemonName}, os.Args[1:]...), SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	output, err := daemon.StdoutPipe()
	if err != nil {
		return err
	}
	daemon.Stderr = daemon.Stdout
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, syscall.SIGINT, syscall.SIGTERM)
	if err := daemon.Start(); err != nil {
		return err
	}
	go func() { _ = daemon.Process.Signal(<-interrupted) }()

	if complaint, _ := io.ReadAll(output); len(complaint) > 0 {
		return errors.New(strings.TrimSpace(strings.TrimPrefix(string(complaint), daemonName+":")))
	}
	if _, err := dir.Info(); err != nil {
		return fmt.Errorf("the lab ended while starting; see %s", dir.Log())
	}
	fmt.Printf("The lab is ready. To use it:  . %s\n", filepath.Join(string(dir), "env"))
	return nil
}
