package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"rotator/internal/cli/flagcheck"
	"rotator/internal/kube"
	"rotator/internal/text"
	"rotator/internal/words"
)

// value is a flag that is checked as it is read, after flagcheck has trimmed it.
type value struct {
	kind    string // names the value in the help
	typed   string
	repeats bool // the flag may be given several times
	given   bool
	set     func(typed string) error
}

func (v *value) Repeats()       {} // Set decides
func (v *value) Once() bool     { return !v.repeats }
func (v *value) Forget()        { v.given = false }
func (v *value) String() string { return v.typed }
func (v *value) Type() string   { return v.kind }

func (v *value) Set(typed string) error {
	if v.given && !v.repeats && typed != v.typed {
		if v.kind == "file" { // its content may have been pasted
			return flagcheck.ErrRepeated
		}
		return fmt.Errorf("the flag was already given as %q, and takes one value", v.typed)
	}
	v.typed, v.given = typed, true
	return v.set(typed)
}

func parsed[T any](into *T, kind string, parse func(string) (T, error)) *value {
	return &value{kind: kind, set: func(typed string) (err error) {
		*into, err = parse(typed)
		return err
	}}
}

// optional leaves nil for a flag that was not given, since its zero means something else.
func optional[T any](into **T, kind string, parse func(string) (T, error)) *value {
	return parsed(into, kind, func(typed string) (*T, error) {
		result, err := parse(typed)
		return &result, err
	})
}

func word(into *string, kind string) *value {
	return parsed(into, kind, func(typed string) (string, error) { return typed, nil })
}

// names takes a list with commas or spaces, and may be repeated.
func names(into *[]string) *value {
	return &value{kind: "names", repeats: true, set: func(typed string) error {
		listed := text.List(typed)
		if len(listed) == 0 {
			return flagcheck.ErrEmpty
		}
		*into = append(*into, listed...)
		return nil
	}}
}

// choiceFlag defines a flag whose default is what into holds, and completes its choices.
func choiceFlag[T ~string](command *cobra.Command, into *T, name, shorthand, what string, choices []T, usage string) {
	flag := parsed(into, what, func(typed string) (T, error) { return words.Choose(what, typed, choices) })
	flag.typed = string(*into)
	command.Flags().VarP(flag, name, shorthand, usage)
	completeWith(command, name, choices)
}

func completeWith[T ~string](command *cobra.Command, flag string, choices []T) {
	completions := words.Map(choices, func(choice T) string { return string(choice) })
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(completions, cobra.ShellCompDirectiveNoFileComp)))
}

var parseDuration = text.ParseDuration

// parseLimit is for a flag whose zero means that it was not given.
func parseLimit(typed string) (time.Duration, error) {
	limit, err := parseDuration(typed)
	if err == nil && limit == 0 {
		err = errors.New("it must be more than 0; leave the flag out to get its default")
	}
	return limit, err
}

// parseAge refuses minutes: whoever asks about a certificate's 6m means months.
func parseAge(typed string) (time.Duration, error) {
	age, err := parseDuration(typed)
	if err == nil && age < text.Day {
		err = errors.New("it must be at least a day; m means minutes, so write six months as 180d")
	}
	return age, err
}

func parseBudget(typed string) (intstr.IntOrString, error) {
	digits, percent := strings.CutSuffix(typed, "%")
	number, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 31) // what fits an int32
	switch {
	case err != nil || percent && number > 100:
		return intstr.IntOrString{}, errors.New("give a number of nodes, such as 3, or a percentage up to 100%, such as 20%")
	case percent:
		return intstr.FromString(fmt.Sprintf("%d%%", number)), nil
	}
	return intstr.FromInt32(int32(number)), nil
}

func parseNodeRolls(typed string) (int, error) {
	if typed != "1" && typed != "2" && typed != "3" {
		return 0, errors.New("it must be 1, 2 or 3")
	}
	return strconv.Atoi(typed)
}

func parseServiceAccount(typed string) (kube.Ref, error) {
	namespace, name, found := strings.Cut(typed, "/")
	if subject, asInTrustPolicy := strings.CutPrefix(typed, "system:serviceaccount:"); asInTrustPolicy {
		namespace, name, found = strings.Cut(subject, ":")
	}
	if !found || len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return kube.Ref{}, errors.New("give NAMESPACE/NAME, such as default/my-app")
	}
	return kube.Ref{Namespace: namespace, Name: name}, nil
}

var roleARN = regexp.MustCompile(`^arn:[a-z-]+:iam::\d{12}:role/\S+$`)

func parseRole(typed string) (string, error) {
	if !roleARN.MatchString(typed) {
		return "", errors.New("give a role's ARN, such as arn:aws:iam::123456789012:role/my-app")
	}
	return typed, nil
}
