package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"rotator/internal/auditlog"
	"rotator/internal/cli/flagcheck"
	"rotator/internal/fault"
	"rotator/internal/handout"
	"rotator/internal/kube"
	"rotator/internal/kube/kubeapi"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/internal/text"
	"rotator/internal/words"
	"rotator/pkg/pki"
)

const (
	adminGroup  = "system:masters"
	longestName = 255
	// recordWithin keeps a store that takes no writes from holding up someone who is locked out.
	recordWithin = 10 * time.Second
)

type kubeconfigCommand struct {
	*clusterFlags
	user           string
	groups         []string
	account        kube.Ref
	noUser, issued bool
	validity       time.Duration
}

func newKubeconfig() *cobra.Command {
	command := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print a kubeconfig that is right for the present phase",
		Long: `Print a kubeconfig with the CAs that API servers may present now. For others,
give it no user, or a user or service account that has only what RBAC grants it.

With none of those flags it holds a new cluster-admin certificate, which only a
rotation can revoke: keep that one for yourself.

A credential is a password to its holder. rotator records who issued it to whom,
never the credential itself, and changes nothing else.`,
		Example: `  # For people who sign in through OIDC or IAM
  rotator kubeconfig --no-user > cluster.kubeconfig

  # For a person, and for a deploy job
  rotator kubeconfig --user ada --group developers --validity 7d
  rotator kubeconfig --service-account ci/deployer --validity 1h

  # For yourself, when you are locked out
  (umask 077; rotator kubeconfig > admin.kubeconfig)

  # Who was given what
  rotator kubeconfig --issued`,
	}
	k := &kubeconfigCommand{validity: 18 * time.Hour}
	inSection(command, "For whom", func() {
		flags := command.Flags()
		flags.BoolVar(&k.noUser, "no-user", false, "no credential: only the API's address and its CAs")
		flags.Var(parsed(&k.user, "name", parseUser), "user", "a certificate for this user, with only what RBAC grants it")
		flags.Var(groups(&k.groups), "group", "a group of that user; may be repeated")
		flags.Var(parsed(&k.account, "namespace/name", parseServiceAccount), "service-account", "a token for this service account, from the API server")
		flags.Var(parsed(&k.validity, "duration", parseLimit), "validity", "how long the credential lasts, at most until the CA expires (default 18h)")
	})
	inSection(command, "Output", func() {
		command.Flags().BoolVar(&k.issued, "issued", false, "print no kubeconfig, and list those on record; --output applies only to this")
	})
	k.clusterFlags = addClusterFlags(command)
	k.addOutputFlag(command)
	command.RunE = k.run
	return command
}

func (k *kubeconfigCommand) run(command *cobra.Command, _ []string) error {
	ctx := command.Context()
	if err := k.check(command); err != nil {
		return err
	}
	if k.issued {
		k.target.StoreOnly = true
		return k.printResult(ctx, command, func(s session) (report.Document, error) { return listIssued(ctx, s) })
	}
	s, err := k.open(ctx, command)
	if err != nil {
		return err
	}
	config, err := k.issue(ctx, s)
	s.display.Close()
	if err != nil {
		return err
	}
	_, err = command.OutOrStdout().Write(config)
	return err
}

// check refuses a flag that would be passed over, since what is left may be an admin's kubeconfig.
func (k *kubeconfigCommand) check(command *cobra.Command) error {
	flags := command.Flags()
	chosen := slices.DeleteFunc([]string{"no-user", "user", "service-account", "issued"}, func(name string) bool {
		return !flags.Changed(name) || name == "no-user" && !k.noUser || name == "issued" && !k.issued
	})
	switch {
	case len(chosen) > 1:
		return fault.Usage.Errorf("--%s and --%s exclude each other", chosen[0], chosen[1]).WithHint("pass one of them")
	case len(k.groups) > 0 && k.user == "":
		return fault.Usage.Errorf("--group needs --user").WithHint("only a user's certificate names groups: pass --user NAME")
	case flags.Changed("validity") && (k.noUser || k.issued):
		return fault.Usage.Errorf("--validity does not apply to --%s, which issues no credential", chosen[0]).WithHint("leave it out")
	case flags.Changed("output") && !k.issued:
		return fault.Usage.Errorf("--output applies only to --issued").WithHint("a kubeconfig is YAML on stdout: send it to a file with >")
	case k.account.Name != "" && k.validity < kube.ShortestToken:
		return fault.Usage.Errorf("--validity is %s, and Kubernetes grants no token for less than %s", k.validity, text.Span(kube.ShortestToken)).WithHint("ask for more")
	}
	return nil
}

func (k *kubeconfigCommand) issue(ctx context.Context, s session) ([]byte, error) {
	state, err := rotation.ReadHandouts(ctx, s.edges)
	if err != nil {
		return nil, err
	}
	var credential handout.Credential
	if !k.noUser {
		if credential, err = k.credential(ctx, s, state); err != nil {
			return nil, err
		}
	}
	config, err := handout.Kubeconfig(s.edges.Cluster.Name, s.endpoint, state.Identity.Roots, credential)
	if err != nil {
		return nil, err
	}
	record := credential.Record
	record.IssuedBy, record.IssuedAt = who(), time.Now().UTC()
	record.Trusts = words.Map(state.Identity.Roots, func(key pki.Key) string { return key.ID })
	if broken, breaks := state.Rotation.Breaks(record); breaks && !state.Rotation.Passed(state.Rotation.Cutoff()) {
		s.display.Warn(fmt.Sprintf("this kubeconfig will not survive the rotation under way: it breaks at %s, since %s; %s", broken.Phase, broken.Cause, broken.Remedy))
	}
	if k.noUser {
		return config, nil
	}
	writing, cancel := context.WithTimeout(ctx, recordWithin)
	defer cancel()
	if err := state.Ledger.Add(writing, record); err != nil && ctx.Err() == nil {
		s.display.Warn(fmt.Sprintf("nothing was recorded of this kubeconfig, which works all the same; that takes s3:PutObject on %s/: %v", state.Ledger.Folder, err))
	}
	return config, context.Cause(ctx)
}

func (k *kubeconfigCommand) credential(ctx context.Context, s session, state rotation.Handouts) (handout.Credential, error) {
	ca := state.Identity.Signer
	if !ca.CanSign() {
		return handout.Credential{}, fmt.Errorf("%v lacks its certificate or private key", ca)
	}
	end, warning := handout.End(ca, time.Now(), k.validity)
	if warning != "" {
		s.display.Warn(warning)
	}
	switch {
	case k.account.Name != "":
		return k.token(ctx, s, state, end)
	case k.user == "":
		return handout.Certificate(ca, "rotator-"+userName(), []string{adminGroup}, end)
	case slices.Contains(k.groups, adminGroup):
		s.display.Warn(adminGroup + " bypasses RBAC, so only a rotation of kubernetes-ca can take this access back; bind another group to cluster-admin instead")
	}
	return handout.Certificate(ca, k.user, k.groups, end)
}

func (k *kubeconfigCommand) token(ctx context.Context, s session, state rotation.Handouts, end time.Time) (handout.Credential, error) {
	client, err := kubeapi.NewClient(ctx, s.endpoint)
	if err != nil {
		return handout.Credential{}, err
	}
	client.UseIdentity(state.Identity)
	asked := max(time.Until(end), kube.ShortestToken)
	token, granted, err := client.RequestToken(ctx, k.account, asked)
	if err != nil {
		return handout.Credential{}, err
	}
	if end.Sub(granted) > kube.ShortestToken { // more than two clocks differ by
		s.display.Warn(fmt.Sprintf("the API server grants a token only until %s, by its --service-account-max-token-expiration", handout.Moment(granted)))
	}
	return handout.Token(state.TokenSigners, k.account, token, granted), nil
}

func listIssued(ctx context.Context, s session) (report.Document, error) {
	state, err := rotation.ReadHandouts(ctx, s.edges)
	if err != nil {
		return nil, err
	}
	records, skipped, err := state.Ledger.Records(ctx, time.Time{})
	if err != nil {
		return nil, err
	}
	issued := report.NewIssued(s.edges.Cluster.Name)
	for _, record := range records {
		issued.Kubeconfigs = append(issued.Kubeconfigs, handout.Standing(record, state.Keysets[record.Keyset], state.Rotation, time.Now()))
	}
	issued.Notes = append(skipped, "Not on record is what kops or kubectl issued, or a rotator that could not write to the state store.")
	return issued, nil
}

func parseUser(typed string) (string, error) {
	if strings.HasPrefix(typed, handout.AccountPrefix) {
		return "", errors.New("that is a service account: pass --service-account")
	}
	if typed == auditlog.OwnUser {
		return "", errors.New("that is rotator's own name, whose calls no audit of the callers lists")
	}
	return typed, checkName(typed)
}

// groups takes a list with commas. A name keeps its spaces, and a directory's name, such as CN=ops,OU=groups, its commas.
func groups(into *[]string) *value {
	return &value{kind: "names", repeats: true, set: func(typed string) error {
		listed := []string{typed}
		if !strings.Contains(typed, "=") {
			listed = strings.FieldsFunc(typed, func(r rune) bool { return r == ',' })
		}
		if len(listed) == 0 {
			return flagcheck.ErrEmpty
		}
		for _, name := range listed {
			name = strings.TrimSpace(name)
			if err := checkName(name); err != nil {
				return err
			}
			if !slices.Contains(*into, name) {
				*into = append(*into, name)
			}
		}
		return nil
	}}
}

func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("a name in it is empty")
	case len(name) > longestName:
		return fmt.Errorf("a name may have at most %d bytes", longestName)
	case !utf8.ValidString(name) || text.Plain(name) != name:
		return errors.New("it has a character that cannot be printed")
	}
	return nil
}
