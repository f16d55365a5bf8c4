package workloads

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"rotator/internal/consumers"
	"rotator/internal/exit"
	"rotator/internal/sidecar"
)

// ErrChildEnded marks an error with the exit code of `rotator sync`'s child. That
// code stands even after a signal, since a container's status should be its program's.
var ErrChildEnded = errors.New("the command ended")

// shellSignalBase plus a signal's number is the code of a process that the signal ended.
const shellSignalBase = 128

type syncCommand struct {
	follow, dir, stateDir, mode string
	from, keys                  []string
	once                        bool

	noticeDir, post          string
	signal, process, pidFile string
	restart, env             bool
	stopTimeout              time.Duration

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
	flags.StringVar(&c.follow, "follow", "", "follow the volume that is mounted at this `directory`")
	flags.StringSliceVar(&c.from, "from", nil, "watch these `objects`: secret/NAME[/KEY] or configmap/NAME[/KEY]")
	flags.StringVar(&c.dir, "dir", "", "write their keys to this `directory`")
	flags.StringVar(&c.mode, "mode", "0640", "the `permissions` of those files")
	flags.BoolVar(&c.once, "once", false, "write the files and exit, as an init container")
	flags.StringSliceVar(&c.keys, "keys", nil, "notify only for these `keys`")
	flags.StringVar(&c.stateDir, "state-dir", "", "the `directory` that remembers notices across restarts; else --dir")
	flags.StringVar(&c.noticeDir, "notify-dir", "", "notify by a new file in this `directory`")
	flags.StringVar(&c.post, "post", "", "notify by an HTTP POST to this `port/path` on 127.0.0.1")
	flags.StringVar(&c.signal, "signal", "", "notify by the signal of this `name`, sent to --process, --pid-file or the child")
	flags.StringVar(&c.process, "process", "", "signal the processes of this `name`")
	flags.StringVar(&c.pidFile, "pid-file", "", "signal the process whose ID is in this `file`")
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
	run := &sidecar.Sidecar{Keys: c.keys, StateDir: cmp.Or(c.stateDir, c.dir), Once: c.once, Log: log}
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
	for _, dir := range []string{c.noticeDir, c.stateDir} {
		if dir == "" {
			continue
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return exit.Failed.Errorf("%w", err).WithHint("mount an emptyDir volume there")
		}
	}
	return withChildsCode(run.Run(command.Context()))
}

// contradiction says which flags do not go together, or "".
func (c *syncCommand) contradiction(hasChild bool) string {
	follows, mirrors := c.follow != "", len(c.from) > 0
	notifies := c.noticeDir != "" || c.post != "" || c.signal != ""
	namesProcess := c.process != "" || c.pidFile != ""
	switch {
	case follows == mirrors:
		return "give either --follow or --from"
	case mirrors != (c.dir != ""):
		return "--from and --dir go together"
	case c.once && (follows || hasChild || notifies):
		return "--once only writes the files of --from, so it takes no command and notifies no one"
	case (c.restart || c.env) && !hasChild:
		return "--restart and --env need a command after --"
	case c.process != "" && c.pidFile != "":
		return "give either --process or --pid-file"
	case namesProcess && c.signal == "":
		return "--process and --pid-file need --signal"
	case c.signal != "" && !namesProcess && (!hasChild || c.restart):
		return "--signal needs --process, --pid-file, or a command that is not restarted"
	}
	return ""
}

func (c *syncCommand) notifiers(child *sidecar.Child) ([]sidecar.Notifier, error) {
	var notifiers []sidecar.Notifier
	if c.noticeDir != "" {
		notifiers = append(notifiers, sidecar.NoticeFile{Dir: c.noticeDir})
	}
	if c.signal != "" {
		signal, err := sidecar.ParseSignal(c.signal)
		if err != nil {
			return nil, err
		}
		find := child.Find
		if c.process != "" {
			find = sidecar.ByName(c.process)
		} else if c.pidFile != "" {
			find = sidecar.ByPIDFile(c.pidFile)
		}
		notifiers = append(notifiers, sidecar.Signal{Signal: signal, Find: find})
	}
	if c.restart {
		notifiers = append(notifiers, child)
	}
	// Last, because it alone can wait on the program.
	if c.post != "" {
		post, err := sidecar.NewPost(c.post)
		if err != nil {
			return nil, err
		}
		notifiers = append(notifiers, post)
	}
	return notifiers, nil
}

func (c *syncCommand) source(command *cobra.Command, log *slog.Logger) (sidecar.Source, error) {
	if c.follow != "" {
		return sidecar.Volume{Path: c.follow, Log: log}, nil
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
	return exit.Code(code).Errorf("%w: %w", ErrChildEnded, err)
}
