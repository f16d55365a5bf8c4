package cli

import (
	"github.com/spf13/cobra"

	"rotator/internal/rotation"
	"rotator/pkg/pki"
)

func newCABundle() *cobra.Command {
	command := &cobra.Command{
		Use:   "ca-bundle",
		Short: "Print the CAs that a client must trust now, as PEM",
		Long: `Print the certificates of the CAs that API servers may present, now and for the
rest of the rotation under way. They are public: the bundle lets nobody in.
Hand it out between stage and promote. It changes nothing.`,
		Example: `  rotator ca-bundle > ca.crt

  # Renew the CAs in a kubeconfig, and keep its user
  kubectl config set-cluster prod.example.com --certificate-authority ca.crt --embed-certs`,
	}
	f := addClusterFlags(command)
	f.target.StoreOnly = true
	command.RunE = func(command *cobra.Command, _ []string) error {
		s, err := f.open(command.Context(), command)
		if err != nil {
			return err
		}
		state, err := rotation.ReadHandouts(command.Context(), s.edges)
		s.display.Close()
		if err != nil {
			return err
		}
		_, err = command.OutOrStdout().Write(pki.Bundle(state.Identity.Roots))
		return err
	}
	return command
}
