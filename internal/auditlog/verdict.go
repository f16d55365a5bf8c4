package auditlog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rotator/internal/handout"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// The cluster's credentials that vouch for each way to call the API.
var ofCertificates, ofTokens, ofStaticTokens = phases.Reaching(phases.PodCA), phases.Reaching(phases.PodTokens), phases.Reaching(phases.StaticTokens)

// Credentials are those with which anyone can call the API.
var Credentials = []string{ofCertificates, ofTokens, ofStaticTokens}

// machineUsers are the names in the certificates that kOps gives to machines, besides the kubelets'.
var machineUsers = []string{
	"kops", "kube-apiserver-healthcheck", "system:kube-controller-manager", "system:kube-proxy", "system:kube-router", "system:kube-scheduler",
}

// shutdownTime is how long a terminated machine may still call.
const shutdownTime = 5 * time.Minute

// Verdict judges every call in the time in question. Stale and unknown callers come first.
func (t *Tally) Verdict() report.AuditLog {
	verdict := report.AuditLog{
		Events: t.coverage.events, From: t.known.From(), Until: t.coverage.whole.last,
		Callers: merged(t.callers()), Gaps: t.coverage.gaps(), Limits: t.limits(),
	}
	for from, seen := range t.refused {
		verdict.Refused = append(verdict.Refused, report.Caller{State: report.Unknown, Agent: from.agent, Address: from.address, LastSeenAt: seen.last})
	}
	slices.SortFunc(verdict.Refused, compareCallers)
	return verdict
}

func (t *Tally) callers() []report.Caller {
	j := judge{Known: t.known, tally: t, seen: map[credential]span{}, records: map[string]handout.Record{}}
	for made, seen := range t.calls {
		j.seen[made.credential] = j.seen[made.credential].with(seen)
	}
	for _, record := range t.known.Records {
		j.records[record.CredentialID] = record
	}
	delete(j.records, "")

	// program is one user's program on one machine.
	type program struct {
		user string
		origin
	}
	renewedAt := map[program]time.Time{} // when it last began to use a new credential
	var callers []report.Caller
	for made, seen := range t.calls {
		caller, listed := j.caller(made, seen)
		if !listed || seen.last.Before(t.known.From()) {
			continue
		}
		if who := (program{made.user, made.origin}); caller.State == report.Current && seen.first.After(renewedAt[who]) {
			renewedAt[who] = seen.first
		}
		callers = append(callers, caller)
	}
	for i, caller := range callers {
		// That clears nobody: behind a load balancer, two holders of one name look alike.
		if IsAtRisk(caller) && renewedAt[program{caller.User, origin{caller.Agent, caller.Address}}].After(caller.LastSeenAt) {
			callers[i].Detail += "; the same program has called with a new one since"
		}
	}
	return callers
}

// IsAtRisk reports whether a caller's credential is old, or may be.
func IsAtRisk(caller report.Caller) bool {
	return caller.State == report.Stale || caller.State == report.Unknown
}

// merged keeps the latest of the calls that differ only in their address and credential, as a CI system's do.
func merged(callers []report.Caller) []report.Caller {
	latest := map[report.Caller]report.Caller{}
	slices.SortFunc(callers, compareCallers)
	for _, caller := range slices.Backward(callers) {
		latest[report.Caller{User: caller.User, Credential: caller.Credential, State: caller.State, Agent: caller.Agent}] = caller
	}
	return slices.SortedFunc(maps.Values(latest), compareCallers)
}

func compareCallers(a, b report.Caller) int {
	urgency := []report.Freshness{report.Stale, report.Unknown, report.Current, report.Unaffected}
	return cmp.Or(
		slices.Index(urgency, a.State)-slices.Index(urgency, b.State), strings.Compare(a.User, b.User), b.LastSeenAt.Compare(a.LastSeenAt),
		strings.Compare(a.Agent, b.Agent), strings.Compare(a.Address, b.Address), strings.Compare(a.CredentialID, b.CredentialID),
	)
}

func (t *Tally) limits() []string {
	limits := []string{
		"Whoever made no call in this time, or whose calls the audit policy leaves out, is not in it.",
		"A client that lacks the new CA fails before it calls, and a token that only AWS STS sees makes no call either.",
	}
	if !t.namesCertificates {
		limits = append(limits, "It names no certificate, as Kubernetes does from 1.32, so a certificate cannot be dated or told from a sign-in through OIDC.")
	}
	if running := t.coverage.serversRunning(); running > 1 && t.coverage.serversLogged() == 0 {
		limits = append(limits, fmt.Sprintf("It lacks the API servers' renewals of their leases, so whether all %d of them are in it is unknown.", running))
	}
	if len(t.refused) == mostRefusals {
		limits = append(limits, fmt.Sprintf("Only the first %d programs that were refused are listed.", mostRefusals))
	}
	return limits
}

// judge dates credentials.
type judge struct {
	Known
	tally   *Tally
	seen    map[credential]span       // from anywhere
	records map[string]handout.Record // by credential ID
}

// caller lists nobody whom the cluster's keys do not vouch for, and a machine only if it outlasted its replacement.
func (j judge) caller(made call, seen span) (caller report.Caller, listed bool) {
	caller = report.Caller{
		User: made.user, Credential: j.vouchedBy(made.credential), CredentialID: made.id, Agent: made.agent, Address: made.address, LastSeenAt: seen.last,
	}
	caller.State, caller.Detail = j.date(made.credential, caller.Credential)
	_, recorded := j.records[made.id]
	isMachine := strings.HasPrefix(made.user, nodePrefix) || slices.Contains(machineUsers, made.user)
	if isMachine && !recorded {
		return caller, caller.State == report.Stale && j.tally.afterRestarts(seen.last.Add(-shutdownTime))
	}
	return caller, caller.Credential != ""
}

func (j judge) vouchedBy(used credential) string {
	switch {
	case strings.HasPrefix(used.id, handout.CertificateIDPrefix):
		return ofCertificates
	case strings.HasPrefix(used.user, handout.AccountPrefix):
		return ofTokens
	case used.uid == used.user && slices.Contains(kops.StaticTokens, used.user): // as kOps writes the token file
		return ofStaticTokens
	case !j.tally.namesCertificates && used.uid == "" && !used.hasExtra:
		return ofCertificates
	}
	return ""
}

func (j judge) date(used credential, voucher string) (report.Freshness, string) {
	rotation := j.Rotation
	kind := map[string]string{ofCertificates: "a certificate", ofTokens: "a token", ofStaticTokens: "a static token"}[voucher]
	record, recorded := j.records[used.id]
	switch {
	case !rotation.Rotates(voucher):
		return report.Current, kind + ", and no rotation under way replaces " + voucher
	case recorded && !rotation.Drops(record.Keyset, record.KeyID):
		return report.Current, fmt.Sprintf("%s from the new key, issued by %s", kind, record.IssuedBy)
	case recorded && !j.Now.Before(record.ExpiresAt):
		return report.Unaffected, kind + " from the old key that has expired since"
	case recorded:
		return report.Stale, fmt.Sprintf("%s from the old key, issued by %s", kind, record.IssuedBy)
	case j.after(rotation.Cutoff(), j.seen[used].last):
		return report.Current, fmt.Sprintf("%s that was accepted after %s", kind, rotation.Cutoff())
	case phases.ReachOf(voucher).Any(phases.StaticTokens):
		return report.Stale, fmt.Sprintf("a static token, which changes at %s with no overlap", rotation.Cutoff())
	case used.secret != "":
		return j.dateSecret(used)
	case phases.ReachOf(voucher).Any(phases.PodTokens):
		return j.dateToken(used)
	}
	return j.dateCertificate(used)
}

// dateSecret needs no time: an API server accepts only the token that the Secret holds now.
func (j judge) dateSecret(used credential) (report.Freshness, string) {
	namespace, _, _ := strings.Cut(strings.TrimPrefix(used.user, handout.AccountPrefix), ":")
	secret := kube.Ref{Namespace: namespace, Name: used.secret}
	switch old, exists := j.OldSecrets[secret]; {
	case !exists:
		return report.Unaffected, fmt.Sprintf("the token of the Secret %s, which is gone", secret)
	case old:
		return report.Stale, fmt.Sprintf("the old token of the Secret %s, which %s revokes", secret, j.Rotation.Revocation())
	case j.after(j.Rotation.Revocation(), j.seen[used].last):
		return report.Current, fmt.Sprintf("the new token of the Secret %s", secret)
	}
	return report.Current, fmt.Sprintf("the Secret %s, which now holds a new token; whoever kept its old one gets 401", secret)
}

func (j judge) dateToken(used credential) (report.Freshness, string) {
	change := j.Rotation.Switch()
	issuedAt, seenIssued := j.tally.issuedAt[used.id]
	switch {
	case used.id == "":
		return report.Unknown, "a token with no ID, as before Kubernetes 1.30"
	case seenIssued && j.after(change, issuedAt):
		return report.Current, fmt.Sprintf("a token that was issued after %s", change)
	case seenIssued && j.before(j.Rotation.Started[change], issuedAt):
		return report.Stale, fmt.Sprintf("a token that was issued before %s", change)
	case j.before(j.Rotation.Started[change], j.seen[used].first):
		return report.Stale, fmt.Sprintf("a token that was in use before %s", change)
	case seenIssued:
		return report.Unknown, "a token that was issued when either key may have signed"
	}
	return report.Unknown, "a token whose issue is not in the log"
}

func (j judge) dateCertificate(used credential) (report.Freshness, string) {
	// `rotator kubeconfig` signs with the new CA once every server accepts it, and `kops export kubeconfig` only from promotion.
	firstNew := j.Rotation.Ended[phases.Stage]
	if strings.HasPrefix(used.user, "kubecfg") || j.Rotation.Strategy == phases.Emergency {
		firstNew = j.Rotation.Started[j.Rotation.Switch()]
	}
	switch {
	case used.id == "":
		return report.Unknown, "perhaps a certificate, which the log does not name"
	case j.before(firstNew, j.seen[used].first):
		return report.Stale, "a certificate that was in use before the new CA signed any"
	}
	return report.Unknown, "a certificate that is not on rotator's record, and that the log shows too late to date"
}

func (j judge) after(phase phases.Name, moment time.Time) bool {
	return j.Rotation.Passed(phase) && moment.After(j.Rotation.Ended[phase])
}

// before says that only the outgoing key had signed by a moment. The mark is zero while it lies ahead.
// That never holds in a rollback, whose incoming key is the one that signed first.
func (j judge) before(mark, moment time.Time) bool {
	return !j.Rotation.Rollback && (mark.IsZero() || moment.Before(mark))
}
