package migrate

import (
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// Peer is a program that the controller can replace.
type Peer string

// The peers.
const (
	Reloader Peer = "Reloader"
	Wave     Peer = "Wave"
)

// Install is one Deployment of a peer.
type Install struct {
	Peer      Peer   `json:"peer"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Image     string `json:"image"`

	deployment *appsv1.Deployment
	container  *corev1.Container
	// variables holds the environment as far as it is known without reading a Secret.
	variables map[string]string
}

func (i Install) String() string { return fmt.Sprintf("%s %s/%s", i.Peer, i.Namespace, i.Name) }

func newInstall(peer Peer, deployment *appsv1.Deployment, container *corev1.Container) Install {
	return Install{Peer: peer, Namespace: deployment.Namespace, Name: deployment.Name, Image: container.Image, deployment: deployment, container: container}
}

// recognize returns the Deployment as an install of a peer, if it is one.
func recognize(deployment *appsv1.Deployment) (Install, bool) {
	containers := deployment.Spec.Template.Spec.Containers
	for i := range containers {
		if peer := peerOf(&containers[i], len(containers) == 1); peer != "" {
			return newInstall(peer, deployment, &containers[i]), true
		}
	}
	return Install{}, false
}

// peerOf allows for mirrored images. Other programs have these names too, often as sidecars,
// so a bare name counts only for a pod's one container, and only if the peer has its flags.
func peerOf(container *corev1.Container, alone bool) Peer {
	repository, _, _ := strings.Cut(strings.ToLower(container.Image), "@")
	name, _, _ := strings.Cut(path.Base(repository), ":")
	owner := path.Base(path.Dir(repository))
	hasItsFlags := func(flags *pflag.FlagSet) bool { return len(unknownFlags(flags, longFlags(container.Args))) == 0 }
	switch {
	case slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool { return variable.Name == "RELOADER_DEPLOYMENT_NAME" }),
		name == "stakater-reloader",
		name == "reloader" && (owner == "stakater" || alone && hasItsFlags(new(reloaderFlags).define())):
		return Reloader
	case name == "wave" && (owner == "wave-k8s" || owner == "pusher" || alone && len(container.Args) > 0 && hasItsFlags(new(waveFlags).define())):
		return Wave
	}
	return ""
}

var reference = regexp.MustCompile(`\$\$|\$\([^()]+\)`)

// expand replaces $(NAME) as the kubelet does. A name that is not known stays.
func expand(text string, variables map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		if found == "$$" {
			return "$"
		}
		if value, known := variables[found[2:len(found)-1]]; known {
			return value
		}
		return found
	})
}

// parseFlags reads the install's arguments. It never quotes one, since a URL among them may be a secret.
func (r *Result) parseFlags(install Install, flags *pflag.FlagSet) error {
	command := install.container.Command
	if len(command) > 0 && slices.Contains([]string{"sh", "bash", "ash", "dash"}, path.Base(command[0])) {
		return errors.New("a shell starts it")
	}
	var args []string
	for _, arg := range slices.Concat(command[min(1, len(command)):], install.container.Args) {
		args = append(args, expand(arg, install.variables))
	}
	args = longFlags(args)
	for _, name := range unknownFlags(flags, args) {
		r.toDo(install.String(), "Check what --%s does. rotator does not know this flag, and has left it out.", name)
	}
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	var failure error
	err := flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if strings.Contains(value, "$(") && flag.Name != "webhook-url" && flag.Usage != unneeded {
			failure = fmt.Errorf("--%s takes its value from a Secret, or from a variable that is not set", flag.Name)
		} else if flags.Set(flag.Name, value) != nil {
			failure = fmt.Errorf("--%s has a value that %s would refuse", flag.Name, install.Peer)
		}
		return failure
	})
	if err != nil && failure == nil {
		return errors.New("its arguments cannot be parsed")
	}
	return failure
}

// unneeded is the usage of a flag whose value changes nothing here.
const unneeded = "unneeded"

func defineUnneeded(flags *pflag.FlagSet, switches, others string) {
	for name := range strings.FieldsSeq(switches) {
		flags.Bool(name, false, unneeded)
	}
	for name := range strings.FieldsSeq(others) {
		flags.String(name, "", unneeded)
	}
}

var flagName = regexp.MustCompile(`^--?([A-Za-z][\w.-]*)(=|$)`)

// longFlags gives each flag two dashes. Wave takes one as well.
func longFlags(args []string) []string {
	long := slices.Clone(args)
	for i, arg := range args {
		if flagName.MatchString(arg) {
			long[i] = "--" + strings.TrimLeft(arg, "-")
		}
	}
	return long
}

func unknownFlags(flags *pflag.FlagSet, args []string) (names []string) {
	for _, arg := range args {
		if found := flagName.FindStringSubmatch(arg); found != nil && flags.Lookup(found[1]) == nil {
			names = append(names, found[1])
		}
	}
	return names
}
