package workloads

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"rotator/internal/cli/exitcode"
	"rotator/internal/consumers"
	"rotator/internal/fault"
	"rotator/internal/sidecar"
	"rotator/internal/text"
)

// shellSignalBase plus a signal's number is the code of a process that the signal ended.
const shellSignalBase = 128

type syncCommand struct {
	dir, stateDir, mode string
	follow, from, keys  []string
	once                bool

	noticeDirs, posts   []string
	post                sidecar.PostOptions
	signal              string
	processes, pidFiles []string
	restart, env        bool
	stopTimeout         time.Duration

	kube kubeFlags
	log  logFlag
}

// NewSync returns `rotator sync`.
func NewSync() *cobra.Command {
	c := &syncCommand{}
	command := &cobra.Command{
		Use:                   "sync (--follow DIR | --from OBJECT --dir DIR) [flags] [-- COMMAND...]",
		DisableFlagsInUseLine: true,
		Short:                 "Keep a pod's files current, and tell its program when they change",
		Long: `Keep a pod's files current, and tell its program when they change.

It follows a volume that the kubelet writes, or watches objects and writes a
directory of its own. It notifies once the new values are readable, and at least
once. With a COMMAND it runs that as its child, and exits with the child's code.`,
		Example: `  rotator sync --follow /etc/tls --signal HUP --process nginx
  rotator sync --follow /etc/app --keys app.yaml --post 9090/-/reload
  rotator sync --follow /etc/tls --follow /etc/app --post https://localhost:8443/reload \
    --post-ca-file /etc/tls/ca.crt --post-token-file /etc/app/token
  rotator sync --from secret/db --dir /run/db --notify-dir /run/notices
  rotator sync --from secret/db --dir /run/db --env --restart -- ./server`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && command.ArgsLenAtDash() != 0 {
				return misuse(command, "%q is not a flag; a command to run goes after --", args[0])
			}
			return nil
		},
		RunE: c.run,
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&c.follow, "follow", nil, "follow the volume that is mounted at this `directory`; may be repeated")
	flags.StringSliceVar(&c.from, "from", nil, "watch these `objects`: secret/NAME[/KEY] or configmap/NAME[/KEY]")
	flags.StringVar(&c.dir, "dir", "", "write their keys to this `directory`")
	flags.StringVar(&c.mode, "mode", "0640", "the `permissions` of those files")
	flags.BoolVar(&c.once, "once", false, "write the files and exit, as an init container")
	flags.StringArrayVar(&c.keys, "keys", nil, "notify only for these `keys`")
	flags.StringVar(&c.stateDir, "state-dir", "", "the `directory` that remembers notices across restarts; else --dir")
	flags.StringArrayVar(&c.noticeDirs, "notify-dir", nil, "notify by a new file in this `directory`")
	flags.StringArrayVar(&c.posts, "post", nil, "notify by a POST to this `port/path` on 127.0.0.1, or to https://localhost:PORT/PATH")
	flags.StringVar(&c.post.CAFile, "post-ca-file", "", "trust the CAs in this `file` for the POST; else the system's")
	flags.StringVar(&c.post.ServerName, "post-server-name", "", "the `name` that the program's certificate is for; else the host of --post")
	flags.BoolVar(&c.post.Insecure, "post-insecure", false, "accept any certificate for the POST")
	flags.StringArrayVar(&c.post.HeaderFiles, "post-header-file", nil, "send a header whose value is in a file, as `name=file`, or a file's 'Name: value' lines")
	flags.StringVar(&c.post.TokenFile, "post-token-file", "", "send the bearer token in this `file`")
	flags.StringVar(&c.post.User, "post-user", "", "the `name` for basic authentication")
	flags.StringVar(&c.post.PasswordFile, "post-password-file", "", "send the password in this `file`, by basic authentication")
	flags.StringVar(&c.signal, "signal", "", "notify by the signal of this `name`, sent to --process, --pid-file or the child")
	flags.StringArrayVar(&c.processes, "process", nil, "signal the processes of this `name`")
	flags.StringArrayVar(&c.pidFiles, "pid-file", nil, "signal the process whose ID is in this `file`")
	flags.BoolVar(&c.restart, "restart", false, "notify by restarting the child")
	flags.BoolVar(&c.env, "env", false, "give the child the keys as its environment")
	flags.DurationVar(&c.stopTimeout, "stop-timeout", 25*time.Second, "how long the child has between SIGTERM and SIGKILL")
	c.log.add(command)
	c.kube.add(command)
	return command
}

func (c *syncCommand) run(command *cobra.Command, args []string) error {
	if problem := c.contradiction(len(args) > 0); problem != "" {
		return misuse(command, "%s", problem)
	}
	log, err := c.log.open(command)
	if err != nil {
		return err
	}
	run := &sidecar.Sidecar{Keys: chosenKeys(c.keys), StateDir: cmp.Or(c.stateDir, c.dir), Once: c.once, Log: log}
	if len(args) > 0 {
		run.Child = &sidecar.Child{
			Command: args, KeysAsEnv: c.env, StopTimeout: c.stopTimeout, Log: log,
			Stdin: command.InOrStdin(), Stdout: command.OutOrStdout(), Stderr: command.ErrOrStderr(),
		}
	}
	if run.Notifiers, err = c.notifiers(run.Child); err != nil {
		return misuse(command, "%w", err)
	}
	if run.Source, err = c.source(command, log); err != nil {
		return err
	}
	for _, dir := range append(c.noticeDirs, c.stateDir) {
		if dir == "" {
			continue
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return fault.Failed.Errorf("%w", err).WithHint("mount an emptyDir volume there")
		}
	}
	return withChildsCode(run.Run(command.Context()))
}

// contradiction says which flags do not go together, or "".
func (c *syncCommand) contradiction(hasChild bool) string {
	follows, mirrors := len(c.follow) > 0, len(c.from) > 0
	notifies := len(c.noticeDirs)+len(c.posts) > 0 || c.signal != ""
	namesProcess := len(c.processes)+len(c.pidFiles) > 0
	switch {
	case follows == mirrors:
		return "give either --follow or --from"
	case slices.ContainsFunc(c.keys, func(typed string) bool { return len(text.List(typed)) == 0 }):
		return "--keys is empty; leave it out to be told of every key"
	case mirrors != (c.dir != ""):
		return "--from and --dir go together"
	case c.once && (follows || hasChild || notifies):
		return "--once only writes the files of --from, so it takes no command and notifies no one"
	case (c.restart || c.env) && !hasChild:
		return "--restart and --env need a command after --"
	case len(c.processes) > 0 && len(c.pidFiles) > 0:
		return "give either --process or --pid-file"
	case namesProcess && c.signal == "":
		return "--process and --pid-file need --signal"
	case c.signal != "" && !namesProcess && (!hasChild || c.restart):
		return "--signal needs --process, --pid-file, or a command that is not restarted"
	}
	return c.postContradiction()
}

// chosenKeys reads lists. An item of a volume may have a space in its name, so what commas part is kept too.
func chosenKeys(lists []string) (keys []string) {
	for _, list := range lists {
		for part := range strings.SplitSeq(list, ",") {
			if part = strings.Trim(part, "\" \t\r\n"); part != "" {
				keys = append(append(keys, part), text.List(part)...)
			}
		}
	}
	return slices.Compact(keys)
}

func (c *syncCommand) source(command *cobra.Command, log *slog.Logger) (sidecar.Source, error) {
	if len(c.follow) > 0 {
		var volumes []sidecar.Volume
		for _, path := range distinct(c.follow) {
			volumes = append(volumes, sidecar.Volume{Path: path, Log: log})
		}
		return sidecar.Follow(volumes...), nil
	}
	mirror := &sidecar.Mirror{}
	for _, typed := range c.from {
		ref, err := consumers.ParseRef(typed)
		if err != nil {
			return nil, misuse(command, "--from: %w", err)
		}
		mirror.Refs = append(mirror.Refs, ref)
	}
	const octal, permissionBits, ownerReads = 8, 9, 0o400
	mode, err := strconv.ParseUint(c.mode, octal, permissionBits)
	if err != nil || mode&ownerReads == 0 {
		return nil, misuse(command, "--mode %q is not octal permissions that let the owner read, such as 0640", c.mode)
	}
	config, namespace, err := c.kube.load()
	if err != nil {
		return nil, err
	}
	core, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	mirror.API, mirror.Namespace = core.RESTClient(), namespace
	mirror.Directory, err = sidecar.OpenDirectory(c.dir, fs.FileMode(mode))
	return mirror, err
}

// withChildsCode gives an error the code that a shell would report for the child.
func withChildsCode(err error) error {
	exited, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	code := exited.ExitCode()
	if status, ok := exited.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		code = shellSignalBase + int(status.Signal())
	}
	return &exitcode.ChildError{Code: code, Cause: err}
}
