package report

import (
	"fmt"
	"time"
)

const keyID = "7723456789012345678901234567"

var noon = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// samples returns one document of each kind with every field set. Name decorates whatever a cluster supplies.
func samples(nodes int, name func(string) string) map[string]Document {
	header := func(kind string) Header { return Header{Version, kind, name("prod.example.com")} }
	credentials := []Credential{
		{Name: name("apiserver-aggregator-ca"), Keys: []Key{{name(keyID), "old", "distrusted", noon}, {keyID, "new", "signing", noon.AddDate(10, 0, 0)}}},
		{Name: "kubernetes-ca", Keys: []Key{{keyID, "old", "signing", noon}, {Role: "new", State: "planned"}}},
		{Name: "tokens", Note: name("nine static tokens")},
	}
	phases := []Phase{
		{name("stage"), "done", true, []Step{{"write-keys", name("add new keys")}}, noon, noon.Add(time.Hour)},
		{name("promote"), "started", true, []Step{{"gate", name("check that every API server, kubelet and pod in the cluster trusts both the old keys and the new")}}, noon.Add(2 * time.Hour), time.Time{}},
	}
	notRotated := []Subject{{Name: name("dockerconfig"), Reason: name("the registry issues it, so replace it there and then with `kops create secret dockerconfig`")}}
	var machines, pods []Subject
	var replaced []Replacement
	var tokens []string
	checks := []Check{{"service-account", keyID, name("JWKS"), Unproven, Unproven, name("none is published")}}
	for i := range nodes {
		id, group := name(fmt.Sprintf("i-%017x", i)), name(fmt.Sprint("nodes-ap-southeast-1", string(rune('a'+i%3))))
		machines = append(machines, Subject{id, group, name("it holds kubernetes-ca")})
		pods = append(pods, Subject{name(fmt.Sprintf("payments/ledger-%d-7d9c6b5f4-x2x9z", i)), name(fmt.Sprint("Deployment payments/ledger-", i)), name("it mounts a token")})
		replaced = append(replaced, Replacement{id, group, true, name("stage"), noon.Add(3 * time.Hour)})
		tokens = append(tokens, name(fmt.Sprint("ci/token-", i)))
		checks = append(checks, Check{name("kubernetes-ca"), name(keyID), "kubelet " + id, Refused, Accepted, ""})
	}
	findings := []Finding{{"bare-pods", "stage", true, name("pods have no controller"), pods, name("restart them or pass --force-pods")}}
	lifetime := Lifetime{Credential: name("leaf-certs"), Name: name("leaf-certs"), CreatedAt: noon.AddDate(-1, 0, 0), ExpiresAt: noon.AddDate(0, 3, 0), Estimated: true}
	standing := Standing{Condition: IsFailed, RotationID: name("spring"), Rollback: true, Phase: name("promote"), StartedAt: noon, AdvancedAt: noon, FinishedAt: noon}
	activity := Activity{
		Phase: name("promote"), Step: name("replace nodes"), Of: name("nodes"), Done: 1, Total: 2,
		WaitingFor: name("the window"), WaitingSince: noon, OnPurpose: true, Until: noon, AdvancedAt: noon,
	}
	cause, caller := name("cannot promote")+"\n  "+name("payments/ledger-0"), name("arn:aws:sts::123456789012:assumed-role/ops/ci")
	run := Run{
		Who: name("ops@host"), StartedAt: noon, EndedAt: noon, ExitCode: 3, Outcome: "refused",
		Reason: name("again"), Caller: caller, Cause: cause, Hint: name("restart it"), Evicted: 1, Activity: activity,
	}
	return map[string]Document{
		"stopped status": Status{
			Header: header("status"), State: Stopped, Condition: IsRefused, Superseded: true, Reason: name("CHG-1"), Activity: activity, AdvancedAt: noon,
			Stop: &Stop{At: noon.Add(time.Hour), Cause: cause, Hint: name("restart it")}, Phases: phases, Runs: []Run{run}, Refusals: []Run{run}, Gaps: []string{name("some evictions")},
			Evicted: 1, Evictions: []Eviction{{Pod: name("shop/api-1"), Workload: name("Deployment shop/api"), Node: name("i-1"), Phase: name("stage"), At: noon, Deleted: true}},
		},
		"history": History{Header: header("history"), Rotations: []Rotation{
			{
				ID: name("2027-spring"), Condition: IsRolledBack, Strategy: "emergency", Credentials: []string{name("tokens")}, Reason: name("CHG-1"), Who: name("ops@host"), Caller: caller,
				StartedAt: noon, FinishedAt: noon, Runs: 2, Replaced: nodes, Evicted: nodes,
			},
			{ID: name("2026"), Error: name("it is damaged")},
		}},
		"plan": Plan{
			header("plan"), name("0123456789ab"), name("spring"), "graceful", true, true, 2, name("close access to the state store"),
			credentials, phases, machines, pods, notRotated, []string{name("the only master is replaced")}, []string{name("a note")},
			findings, Estimate{5400, 12.5, name("3m to boot")},
			[]Impact{{name("promote"), 700, []string{name("3 masters")}, []string{name("a kubeconfig")}, name("roll back")}},
			[]Breakage{{name("a kubeconfig"), "kubernetes-ca", name("promote"), name("give it the bundle")}},
			&Approval{name("0123456789ab-1-2"), []string{name("--max-surge=20%")}, []string{name("--force-pods=a/b")}},
		},
		"status": Status{
			Header: header("status"), State: Finished, RotationID: name("spring"), PlanID: name("0123456789ab"), Strategy: "emergency", Rollback: true, Escalated: true,
			StartedAt: noon, FinishedAt: noon.Add(4 * time.Hour), NextPhase: name("promote"), LeaseHolder: name("ops@host"), Credentials: credentials, Phases: phases, Earlier: phases,
			Runs:     []Run{{Who: name("ops@host"), Version: name("v1"), StartedAt: noon, EndedAt: noon.Add(time.Hour), ExitCode: 3, Overrides: []string{name("--force-pods")}, Approval: name("0123456789ab-1-2"), Outcome: "refused"}},
			Replaced: replaced, Detached: []string{name("i-detached")}, Pods: nodes, Tokens: tokens, Proof: checks, NotRotated: notRotated, Exposed: []string{name("Secrets in etcd backups")},
			Plans: []EarlierPlan{{name("spring"), name("ba9876543210"), "graceful", true, []string{name("tokens")}, name("rotator-archive-1"), noon, noon, checks}},
		},
		"consumers": Consumers{
			Header: header("consumers"), Subject: name("secret/db"), Namespace: name("shop"), Notes: []string{name("a note")},
			Consumers: []Consumer{{
				Kind: "Deployment", Name: name("api"), Group: name("shop"), State: Stale, Detail: name("it started earlier"), Restart: RestartPlanned,
				Uses: []Use{{Via: "env", Key: name("password"), Container: name("main"), InPlace: true}},
			}},
		},
		"fleet": Fleet{Header: header("fleet"), At: noon, Clusters: []FleetRow{
			{
				Store: name("s3://example-state"), Cluster: name("prod.example.com"), Summary: SummaryRead, PublishedAt: noon.Add(-time.Hour),
				NextExpiry: &lifetime, Oldest: &lifetime, Credentials: []Lifetime{lifetime}, Rotation: standing, Problems: []string{name("it stands still")},
			},
			{Store: name("s3://example-state-eu"), Summary: SummaryUnreadable, Problems: []string{name("access is denied")}},
		}},
		"callers": Consumers{
			Header: header("consumers"), Subject: "kubernetes-ca",
			Outside: []Consumer{{Kind: "kubeconfig", Name: name("ada"), Group: name("dev"), State: Stale, Detail: name("breaks at promote"), Uses: []Use{{Via: "certificate"}}}},
			AuditLog: &AuditLog{
				Events: nodes, From: noon, Until: noon.Add(time.Hour), Gaps: []string{name("It ends early.")}, Limits: []string{name("It names no certificate.")},
				Callers: []Caller{{name("system:serviceaccount:ci:deployer"), "service-account", name("JTI=1"), Stale, name("a token"), name("kubectl/v1.35.0"), name("10.0.0.1"), noon}},
				Refused: []Caller{{State: Unknown, Agent: name("curl/8"), Address: name("10.0.0.2"), LastSeenAt: noon}},
			},
		},
		"issued": Issued{
			header("issued"), []Kubeconfig{{name("ada"), []string{name("dev")}, name("ops@host"), noon, noon.Add(time.Hour), "kubernetes-ca", keyID, name("X509SHA256=1"), Valid, "promote"}},
			[]string{name("a note")},
		},
		"proof": Proof{header("proof"), name("spring"), checks},
		"inspection": Inspection{
			Header: header("inspection"), At: noon, NextExpiry: &lifetime, Rotation: standing, NotRotated: notRotated, Findings: findings,
			Credentials: []Inspected{{
				Name: name("apiserver-aggregator-ca"), KeyID: name(keyID), State: "signing", Rotatable: true, Signer: name("Example Root"),
				CreatedAt: noon.AddDate(-9, -6, 0), ExpiresAt: noon.AddDate(0, 6, 0), Estimated: true, Note: name("a note"),
			}},
			Servers: []Server{{name("i-0123456789abcdef0"), name(keyID), noon, noon.AddDate(1, 0, 0), name("timed out")}},
		},
	}
}

func asIs(name string) string { return name }
