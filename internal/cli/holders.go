package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rotator/internal/auditlog"
	"rotator/internal/cli/workloads"
	"rotator/internal/copies"
	"rotator/internal/fault"
	"rotator/internal/handout"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/internal/store"
	"rotator/pkg/phases"
)

// holders answers `rotator consumers` for a cluster credential.
type holders struct {
	clusterFlags
	logs auditlog.Logs
}

func (h *holders) AddFlags(command *cobra.Command) {
	inSection(command, "For a cluster credential", func() {
		h.addNameAndState(command)
		addAuditFlags(command, &h.logs, "name who still calls with an old credential in this Kubernetes audit log")
		h.addLogFormat(command)
	})
}

func (h *holders) Consumers(command *cobra.Command, query workloads.Query) (report.Consumers, error) {
	ctx := command.Context()
	if err := checkAuditFlags(h.logs); err != nil {
		return report.Consumers{}, err
	}
	h.target.Kubeconfig, h.target.Context = query.Kubeconfig, query.Context
	s, err := h.open(ctx, command)
	if err != nil {
		return report.Consumers{}, err
	}
	defer s.display.Close()
	state, err := rotation.ReadHandouts(ctx, s.edges)
	if err != nil {
		return report.Consumers{}, err
	}
	if query.Credential == "" {
		return h.callers(ctx, s, state)
	}

	found, err := rotation.FindHolders(ctx, s.edges, query.Credential)
	if err != nil {
		return report.Consumers{}, err
	}
	result := report.NewConsumers(s.edges.Cluster.Name, query.Credential)
	if err := h.addOutsiders(ctx, s, state, found.Credential, &result); err != nil {
		return report.Consumers{}, err
	}
	if query.Restart {
		planned := found.PlanRestart()
		if query.Yes {
			err = found.Restart(ctx, query.Timeout)
		} else if planned > 0 {
			result.Notes = append(result.Notes, "Nothing was changed. Add --yes to restart the stale pods.")
		}
	}
	result.Consumers = found.Consumers
	return result, err
}

// callers reads the audit log for every credential.
func (h *holders) callers(ctx context.Context, s session, state rotation.Handouts) (report.Consumers, error) {
	s.edges.Kube.UseIdentity(state.Identity)
	if err := s.edges.Kube.Sync(ctx); err != nil {
		return report.Consumers{}, err
	}
	log, err := h.logs.Judge(ctx, s.edges.Kube, state.Ledger, state.Rotation, state.TokenSigners)
	if err != nil {
		return report.Consumers{}, err
	}
	result := report.NewConsumers(s.edges.Cluster.Name, report.EveryCredential)
	result.AuditLog = &log
	return result, nil
}

// addOutsiders adds the holders that are the operator's to replace, and the callers if there is a log.
func (h *holders) addOutsiders(ctx context.Context, s session, state rotation.Handouts, name string, result *report.Consumers) (err error) {
	if len(h.logs.Paths) > 0 {
		if !slices.Contains(auditlog.Credentials, name) {
			return fault.Usage.Errorf("nobody calls the API with %s, so an audit log does not show it", name).
				WithHint("name one of %s, or none", strings.Join(auditlog.Credentials, ", "))
		}
		log, err := h.logs.Judge(ctx, s.edges.Kube, state.Ledger, state.Rotation, state.TokenSigners)
		if err != nil {
			return err
		}
		log.Callers = slices.DeleteFunc(log.Callers, func(caller report.Caller) bool { return caller.Credential != name })
		result.AuditLog = &log
	}
	// The machines and pods are worth listing, and restarting, without these.
	if result.Outside, result.Notes, err = outsiders(ctx, s, state, name); err != nil {
		result.Notes = append(result.Notes, fmt.Sprintf("Holders outside the rotation's reach may be missing: %v.", err))
	}
	return nil
}

func outsiders(ctx context.Context, s session, state rotation.Handouts, credential string) (holders []report.Consumer, skipped []string, err error) {
	search := handout.Outside{Credential: credential, Rotation: state.Rotation, Keysets: state.Keysets, Now: time.Now()}
	if phases.ReachOf(credential).Any(phases.StaticTokens) {
		for _, name := range kops.StaticTokens {
			live, err := s.edges.Cluster.Secret(ctx, name)
			if errors.Is(err, store.ErrNotFound) {
				continue
			} else if err != nil {
				return nil, nil, err
			}
			search.StaticTokens = append(search.StaticTokens, copies.StaticToken{Name: name, Value: live.Data})
		}
	}
	var unread error
	search.Records, skipped, unread = state.Ledger.Records(ctx, search.Now)
	holders, err = search.Find(ctx, s.edges.Kube)
	return holders, skipped, cmp.Or(err, unread)
}
