package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rotator/internal/cli/config"
	"rotator/internal/cli/flagcheck"
	"rotator/internal/fault"
	"rotator/internal/progress"
	"rotator/internal/words"
)

const configFlag = "config"

// addConfigFlag lets a file give a cluster command its flags, whichever it has.
func addConfigFlag(command *cobra.Command) {
	state := command.Flags().Lookup(config.StateFlag)
	if state == nil {
		return
	}
	var path string
	inSection(command, strings.Join(state.Annotations[sectionKey], ""), func() {
		command.Flags().Var(parsed(&path, "file", parsePath), configFlag, "a YAML file of flags, with defaults and an entry for each cluster; the command line wins over it")
	})
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if path == "" {
			return run(command, args)
		}
		applied, err := applyConfig(command, path)
		if err != nil {
			return err
		}
		warnOfDrastic(command, applied)
		return withOrigins(run(command, args), applied)
	}
}

// applyConfig gives the file's values to the flags that the command line left out, and returns those settings.
func applyConfig(command *cobra.Command, path string) ([]config.Setting, error) {
	file, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	if err := checkConfig(file); err != nil {
		return nil, err
	}
	flags, settings := command.Flags(), file.ForAll(command.Name(), os.Getenv("KOPS_STATE_STORE"))
	if name := flags.Lookup(config.NameFlag); name != nil {
		cluster, err := file.Choose(name.Value.String(), os.Getenv("KOPS_CLUSTER_NAME"))
		if err == nil && cluster.Name != "" && !name.Changed {
			err = flags.Set(config.NameFlag, cluster.Name)
		}
		if err != nil {
			return nil, err
		}
		settings = file.For(command.Name(), cluster)
	}
	settings = slices.DeleteFunc(settings, func(s config.Setting) bool { return !takes(command, s) || isDisplaced(flags, s) })
	settings = slices.DeleteFunc(slices.Clone(settings), func(s config.Setting) bool { return isIdle(flags, s, settings) })
	for _, s := range settings {
		if err := applySetting(flags, s); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(settings, func(s config.Setting) bool { return !flags.Changed(s.Flag) }), nil
}

// applySetting does what typing the flag would.
func applySetting(flags *pflag.FlagSet, s config.Setting) error {
	flag := flags.Lookup(s.Flag)
	values, err := typedFor(flag, s)
	if err != nil {
		return err
	}
	for _, value := range values {
		if namesFiles(flag) {
			value = besideFile(s.File, flag, value)
		}
		if invalid, refused := errors.AsType[*pflag.InvalidValueError](flags.Set(s.Flag, value)); refused {
			return refusedValue(s, value, invalid.Unwrap())
		}
	}
	return nil
}

// typedFor returns the value for each time that the flag would be typed.
func typedFor(flag *pflag.Flag, s config.Setting) ([]string, error) {
	on, isSwitch := s.Truth()
	isBool := flag.Value.Type() == "bool"
	switch standsAlone := flag.NoOptDefVal != ""; {
	case len(s.Values) == 0:
		return nil, nil
	case isSwitch && standsAlone && on:
		return []string{flag.NoOptDefVal}, nil
	case isSwitch && standsAlone && flag.DefValue == "true":
		return []string{"false"}, nil
	case isSwitch && standsAlone:
		return nil, nil
	case isBool && !flagcheck.AddsUp(flag):
		return nil, s.Errorf("it takes true or false").WithHint("write `%s: true`", s.Flag)
	case isSwitch && !s.Quoted: // or `hook: off` would run a program named off
		return nil, s.Errorf("it takes a value, and is no switch").WithHint("write [] for the flag's own default, or quote the word if you mean it")
	case s.IsList && !flagcheck.AddsUp(flag):
		return nil, s.Errorf("it takes one value, not a list").WithHint("leave out the brackets or the dash")
	}
	return s.Values, nil
}

// refusedValue leaves out a value that may be a secret, even where the cause quotes it.
func refusedValue(s config.Setting, value string, cause error) error {
	reason, hint := cause.Error(), fault.HintOf(cause)
	if errors.Is(cause, flagcheck.ErrMissing) {
		reason = "a value cannot begin with --"
	}
	if value = strings.TrimSpace(value); strings.Contains(value, "-----BEGIN") {
		reason, hint = "give the name of a file, not its content", ""
	} else if strings.Contains(value, "://") {
		hide := strings.NewReplacer(strconv.Quote(value), "the URL", value, "the URL")
		reason, hint = hide.Replace(reason), hide.Replace(hint)
	}
	if hint == "" {
		hint = fmt.Sprintf("it takes what --%s does", s.Flag)
	}
	return s.Errorf("%s", reason).WithHint("%s", hint)
}

func namesFiles(flag *pflag.Flag) bool {
	kind, _ := pflag.UnquoteUsage(flag)
	return slices.Contains([]string{"file", "files", "path"}, kind) || flag.Name == "keypair" || flag.Name == "kubeconfig"
}

// besideFile makes a relative path start from the file's folder, so that it means the same from any other.
func besideFile(file string, flag *pflag.Flag, value string) string {
	resolve := func(path string) string {
		if path = expandHome(path); path == "" || path == "-" || filepath.IsAbs(path) || strings.Contains(path, "\n") {
			return path
		}
		folder, _ := filepath.Abs(filepath.Dir(file)) // without a working directory the file could not have been read
		return filepath.Join(folder, path)
	}
	switch keyset, files, hasKeyset := strings.Cut(value, "="); {
	case flag.Name == "kops" && !strings.Contains(value, "/"): // a program on PATH
		return value
	case flag.Name != "keypair":
		return resolve(value)
	case hasKeyset:
		return keyset + "=" + strings.Join(words.Map(strings.Split(files, ","), resolve), ",")
	}
	return value
}

// warnOfDrastic keeps what was meant for one run from being forgotten in a file.
func warnOfDrastic(command *cobra.Command, applied []config.Setting) {
	display := progress.New(command.ErrOrStderr(), logFormatOf(command), "")
	defer display.Close()
	for _, s := range applied {
		if isDrastic(command.Flags().Lookup(s.Flag)) {
			display.Warn(fmt.Sprintf("%s gives every run --%s", s.Position(), s.Flag))
		}
	}
}

var flagInText = regexp.MustCompile(`--[a-z0-9-]+`)

// withOrigins says where a flag comes from that an error names, and that nobody typed.
func withOrigins(err error, applied []config.Setting) error {
	if fault.KindOf(err) != fault.Usage {
		return err
	}
	hints, named := []string{fault.HintOf(err)}, flagInText.FindAllString(err.Error(), -1)
	for _, s := range applied {
		if slices.Contains(named, "--"+s.Flag) {
			hints = append(hints, fmt.Sprintf("--%s comes from %s", s.Flag, s.Position()))
		}
	}
	return fault.Usage.Errorf("%w", err).WithHint("%s", strings.TrimPrefix(strings.Join(hints, "; "), "; "))
}
