package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"rotator/internal/credential"
	"rotator/internal/rotation"
	"rotator/pkg/phases"
)

func newRotate() *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate",
		Short: "Plan, start or resume a rotation",
		Long: `Replace the cluster's credentials, and the machines and pods that hold them.

Without --yes it prints the plan and changes nothing. With --yes it starts the
rotation, or resumes an unfinished one from any machine. It is safe to stop at
any point and to run again.

The graceful strategy keeps everyone authenticated, through the phases stage,
promote, reissue, distrust and verify. The emergency strategy kills the old
keys at once and accepts an outage, through regenerate, masters, nodes, pods
and verify.`,
		Example: `  # See what would happen
  rotator rotate --name prod.example.com --state s3://example-state

  # Rotate everything
  rotator rotate --id 2027-spring --yes

  # Add the new keys today, and go on another day
  rotator rotate --id 2027-spring --until stage --yes

  # Replace one key
  rotator rotate --id sa-key --only service-account --yes

  # A key has leaked
  rotator rotate --id leak --strategy emergency --yes`,
	}
	f := &runFlags{}
	inSection(command, "What to rotate", func() {
		flags, options := command.Flags(), &f.options
		flags.Var(word(&options.ID, "name"), "id", "a name for this rotation: the same one resumes or does nothing, a new one starts the next")
		choiceFlag(command, &options.Strategy, "strategy", "", "strategy", []phases.Strategy{phases.Graceful, phases.Emergency},
			"graceful or emergency (default: as begun, or graceful)")
		flags.Var(names(&options.Only), "only", "rotate just these credentials, as 'rotator inspect' names them; 'all' is every one that needs no file")
		flags.Var(names(&options.Also), "also", "rotate these besides the usual ones; 'all' is every credential that needs no file")
		flags.Var(names(&options.Except), "except", "rotate all credentials but these")
		flags.Var(keypairs(&options.OwnKeys), "keypair", "use your own CA for a keyset, from two PEM files; may be repeated")
		for _, file := range credential.Files() {
			flags.Var(supplied(&options.Files, file), file.Flag, file.Usage)
		}
		flags.Var(parsed(&options.NodeRolls, "1|2|3", parseNodeRolls), "node-rolls", "how often each node is replaced; 1 takes a bridge from the old CA, and 3 is kOps' own order (default 1)")
		flags.BoolVar(&options.Escalate, "escalate", false, "turn an unfinished rotation into an emergency of all credentials, with fresh keys; an emergency starts over")
	})
	completeWith(command, "only", credential.Names())
	completeWith(command, "also", credential.Names())
	completeWith(command, "except", credential.Names())
	f.addWhenFlags(command)
	beforeVerify := slices.DeleteFunc(phases.Graceful.Names(), func(name phases.Name) bool { return name == phases.Verify })
	f.attach(command, slices.Concat(beforeVerify, phases.Emergency.Names()))
	f.addAuditGate(command)
	return command
}

func newRollback() *cobra.Command {
	command := &cobra.Command{
		Use:   "rollback",
		Short: "Return to the keys from before a graceful rotation",
		Long: `Undo the latest graceful rotation, from any point, by running its phases with
the old and new keys swapped. Whatever that rotation revoked becomes valid
again. An emergency rotation cannot be undone.

Without --yes it prints the plan and changes nothing. Like a rotation, it is
safe to stop and to run again.`,
		Example: `  # See what would be undone
  rotator rollback

  # Undo it
  rotator rollback --yes`,
	}
	f := &runFlags{options: rotation.Options{Rollback: true}}
	inSection(command, "What to undo", func() {
		command.Flags().Var(word(&f.options.ID, "name"), "id", "refuse unless the latest rotation has this name")
	})
	f.attach(command, phases.Graceful.Names())
	return command
}
