package integration

import (
	"crypto/x509"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"rotator/integration/lab/labtest"
	labreport "rotator/integration/lab/report"
	"rotator/internal/report"
)

// The lab's balancer follows the Nodes within seconds, so the default of 30 s would only be waited out.
const rotateRealMachines = "rotate --yes --balancer-delay 8s"

const apiNameLag = 30 * time.Second

func startRealMachines(t *testing.T, options labtest.Options) *labtest.Lab {
	t.Helper()
	options.Real, options.Masters, options.Nodes = true, 3, 2
	return labtest.Start(t, options)
}

// onlyInTestReal keeps a scenario out of `make test`, which has time for one.
func onlyInTestReal(t *testing.T) {
	t.Helper()
	if os.Getenv("ROTATOR_TEST_REAL") == "" {
		t.Skip("takes many minutes: run `make test-real`")
	}
}

func TestRealMachinesRotateGracefully(t *testing.T) {
	rotateGracefully(t, startRealMachines(t, labtest.Options{}))
}

func TestRealMachinesWithEtcdManager(t *testing.T) {
	onlyInTestReal(t)
	l := startRealMachines(t, labtest.Options{EtcdManager: labtest.RealEtcdManager(t)})
	rotateGracefully(t, l)
	rotateInAnEmergency(t, l)
}

func TestRealMachinesRollBackThenHaveAnEmergency(t *testing.T) {
	onlyInTestReal(t)
	l := startRealMachines(t, labtest.Options{})
	original, before, client := takeCredentials(t, l), keysetsByKops(t, l), clientFromBefore(t, l)
	expectExit(t, l, exitDone, rotateRealMachines+" --until promote")
	withdrawn := takeCredentials(t, l)

	expectExit(t, l, exitDone, "rollback --yes --balancer-delay 8s")

	expectServed(t, l)
	expectReplaced(t, l, labreport.Replaced{Masters: 12}) // a rollback before reissue replaces no node
	expectNothingLeftOfTheBridge(t, l)
	client.expectServed("after the rollback")
	original.expect(t, l, http.StatusOK)
	withdrawn.expect(t, l, http.StatusUnauthorized, adminCertificate, accountToken)
	for name, keyset := range keysetsByKops(t, l) {
		if keyset.Primary.Id != before[name].Primary.Id {
			t.Errorf("%s does not sign with its original key", name)
		}
	}
	if state := statusOf(t, l).State; state != report.RolledBack {
		t.Errorf("the rotation is %s", state)
	}
	rotateInAnEmergency(t, l)
}

func TestRealMachinesEscalateWhileTheBridgeIsUp(t *testing.T) {
	onlyInTestReal(t)
	l := labtest.Start(t, labtest.Options{Real: true, Masters: 1, Nodes: 2})
	original, client := takeCredentials(t, l), clientFromBefore(t, l)
	expectExit(t, l, exitDone, rotateRealMachines+" --only kubernetes-ca --until promote")
	client.expectServed("by a lone master") // no other hides one that it refuses
	withdrawn := takeCredentials(t, l)

	expectExit(t, l, exitDone, "rotate --yes --escalate --only kubernetes-ca --master-interval 1s --node-interval 1s")

	expectReplaced(t, l, labreport.Replaced{Masters: 3, Nodes: 2})
	expectNothingLeftOfTheBridge(t, l)
	client.expectToRefuse()
	original.expect(t, l, http.StatusUnauthorized, adminCertificate)
	withdrawn.expect(t, l, http.StatusUnauthorized, adminCertificate)
	expectRecovered(t, l)
}

// This one runs either way, and with the real etcd-manager if there is one.
func TestRealMachinesKilledWithAnOwnKeypairAndALaggingName(t *testing.T) {
	onlyInTestReal(t)
	l := startRealMachines(t, labtest.Options{APINameLag: apiNameLag, EtcdManager: os.Getenv(labtest.EtcdManagerVariable)})
	old, before := takeCredentials(t, l), keysetsByKops(t, l)
	keypair := " --keypair kubernetes-ca=" + intermediateCA(t, x509.KeyUsageCertSign|x509.KeyUsageCRLSign)

	killAt(t, l, []moment{
		{"stage", "terminated"},
		{"promote", "terminated"},
		{"reissue", "for node groups"},
		{"distrust", "running `kops update"},
	}, strings.Fields(rotateRealMachines+keypair)...)

	expectServed(t, l)
	expectReplaced(t, l, labreport.Replaced{Masters: 9, Nodes: 2})
	after := keysetsByKops(t, l)
	expectRotated(t, before, after)
	if issuer := after["kubernetes-ca"].Primary.Certificate.Certificate.Issuer.CommonName; issuer != "offline root" {
		t.Errorf("the CA was issued by %q", issuer)
	}
	awaitName(l)
	old.expect(t, l, http.StatusUnauthorized)
	expectAllProven(t, l)
}

// awaitName waits until the lagging name has taken up the newest master, and so has let go of those before it.
func awaitName(l *labtest.Lab) {
	for _, instance := range l.Report().Instances {
		time.Sleep(time.Until(instance.Ready.Add(apiNameLag + 5*time.Second)))
	}
}

func rotateGracefully(t *testing.T, l *labtest.Lab) {
	t.Helper()
	old, before := takeCredentials(t, l), keysetsByKops(t, l)
	old.expect(t, l, http.StatusOK)
	client := clientFromBefore(t, l)
	startScraper(t, l)

	expectExit(t, l, exitDone, rotateRealMachines+" --until promote")
	// Only now does a machine trust a key that it does not sign with, and sign with one that is not the first.
	t.Run("the simulation boots the same", func(t *testing.T) { expectSimulationAgrees(t, l) })
	client.expectServed("after promote")
	expectScraped(l, "after promote")
	loseThePatch(t, l)
	client.expectServed("after a kubelet's CA file was written anew")
	expectExit(t, l, exitPaused, rotateRealMachines+" --hold-group nodes-us-east-1b", "held back")
	client.expectServed("with an old node and a new one")
	expectScraped(l, "with an old node and a new one")
	expectExit(t, l, exitDone, rotateRealMachines)

	expectScraped(l, "at the end")
	expectServed(t, l)
	expectReplaced(t, l, labreport.Replaced{Masters: 9, Nodes: 2})
	expectNothingLeftOfTheBridge(t, l)
	client.expectToRefuse()
	old.expect(t, l, http.StatusUnauthorized)
	takeCredentials(t, l).expect(t, l, http.StatusOK)
	expectRotated(t, before, keysetsByKops(t, l))
	expectAllProven(t, l)
	if got := l.MustRun("kops", "rolling-update", "cluster", "--api-server", l.APIServer()); !strings.Contains(got, "No rolling-update required") {
		t.Errorf("kOps would still replace machines:\n%s", got)
	}
}

func rotateInAnEmergency(t *testing.T, l *labtest.Lab) {
	t.Helper()
	old := takeCredentials(t, l)
	l.Reset()

	expectExit(t, l, exitDone, "rotate --yes --id leak --strategy emergency --master-interval 1s --node-interval 1s")

	old.expect(t, l, http.StatusUnauthorized)
	takeCredentials(t, l).expect(t, l, http.StatusOK)
	// The second master roll drops the old encryption key.
	expectReplaced(t, l, labreport.Replaced{Masters: 6, Nodes: 2})
	if got := awaitWrite(l); got.LostWrites != 0 {
		t.Errorf("%d writes were lost: %+v", got.LostWrites, got.Failures)
	}
	expectRecovered(t, l)
}

// expectServed checks that no call was refused, no request to the ingress failed, and no write was lost.
func expectServed(t *testing.T, l *labtest.Lab) {
	t.Helper()
	got := awaitWrite(l)
	t.Logf("%d calls, %d refused, %d unavailable; %d ingress requests, %d failed; %d writes, %d lost; replaced %+v",
		got.Requests, got.AuthFailures, got.Unavailable, got.IngressRequests, got.IngressFailures, got.Writes, got.LostWrites, got.Replaced)
	if got.IngressRequests == 0 || got.AuthFailures+got.IngressFailures+got.LostWrites != 0 {
		t.Errorf("clients were not all served: %+v", got.Failures)
	}
}

// awaitWrite returns the report after the counter's next write, which shows whether earlier ones were lost.
func awaitWrite(l *labtest.Lab) labreport.Report {
	before := l.Report().Writes
	l.Eventually(2*time.Minute, func() error {
		if l.Report().Writes == before {
			return errors.New("the counter does not write")
		}
		return nil
	})
	return l.Report()
}
