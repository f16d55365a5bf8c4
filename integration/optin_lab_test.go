package integration

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/wait"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
)

const bastionGroup = `apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  labels: {kops.k8s.io/cluster: ` + lab.ClusterName + `}
  name: bastions
spec: {image: ami-1e749f67, machineType: t3.micro, minSize: 1, maxSize: 1, role: Bastion, subnets: [us-east-1a]}
`

const sshKeyFolder = "pki/ssh/public/admin/"

// sshKey is a public key, with the names that kOps gives it.
type sshKey struct{ text, file, keyPair string }

// newSSHKey makes an RSA key, because moto's fingerprint of any other is not EC2's, which kOps takes for a change.
func newSSHKey(t *testing.T) sshKey {
	key := must(ssh.NewPublicKey(&must(rsa.GenerateKey(rand.Reader, 2048))(t).PublicKey))(t)
	fingerprint := ssh.FingerprintLegacyMD5(key)
	return sshKey{
		text: string(ssh.MarshalAuthorizedKey(key)), file: sshKeyFolder + strings.ReplaceAll(fingerprint, ":", ""),
		keyPair: "kubernetes." + lab.ClusterName + "-" + fingerprint,
	}
}

func newIPsecKey(id string) string {
	key := make([]byte, 20)
	rand.Read(key)
	return fmt.Sprintf("%s rfc4106(gcm(aes)) %x 128", id, key)
}

func newDockerConfig() string {
	return fmt.Sprintf(`{"auths": {"registry.example": {"username": "ci", "password": %q}}}`, rand.Text())
}

// equip gives a lab's cluster a bastion, an SSH key, a Docker config and Cilium's IPsec key, and runs an update.
// The machines that it had keep what they booted with.
func equip(t *testing.T, l *labtest.Lab, key sshKey, dockerConfig, ipsecKey string) {
	t.Helper()
	spec := must(l.Store.Read(t.Context(), "config"))(t)
	for name, data := range map[string][]byte{
		"config":                 bytes.Replace(spec, []byte("kindnet: {}"), []byte("cilium: {enableEncryption: true}"), 1),
		"instancegroup/bastions": []byte(bastionGroup),
		key.file:                 []byte(key.text),
	} {
		if err := l.Store.Write(t.Context(), name, data); err != nil {
			t.Fatal(err)
		}
	}
	for name, value := range map[string]string{"dockerconfig": dockerConfig, "ciliumpassword": "keys: " + ipsecKey + "\n"} {
		if err := l.Store.WriteSecret(t.Context(), name, []byte(value)); err != nil {
			t.Fatal(err)
		}
	}
	l.MustRun("kops", "update", "cluster", "--yes", "--create-kube-config=false")
}

// keyPairs returns the key pair that each running instance was launched with, by its ID.
// moto leaves it out of the instance, so it comes from the template.
func keyPairs(t *testing.T, l *labtest.Lab) map[string]string {
	t.Helper()
	running := &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{{Name: new("instance-state-name"), Values: []string{"running"}}}}
	pairs := map[string]string{}
	for _, reservation := range must(l.AWS.EC2.DescribeInstances(t.Context(), running))(t).Reservations {
		for _, instance := range reservation.Instances {
			tags := map[string]string{}
			for _, tag := range instance.Tags {
				tags[*tag.Key] = *tag.Value
			}
			launched := must(l.AWS.EC2.DescribeLaunchTemplateVersions(t.Context(), &ec2.DescribeLaunchTemplateVersionsInput{
				LaunchTemplateId: new(tags["aws:ec2launchtemplate:id"]), Versions: []string{tags["aws:ec2launchtemplate:version"]},
			}))(t)
			pairs[*instance.InstanceId] = aws.ToString(launched.LaunchTemplateVersions[0].LaunchTemplateData.KeyName)
		}
	}
	return pairs
}

// repeat acts at intervals until it is stopped, or the test ends.
func repeat(t *testing.T, every time.Duration, act func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { wait.UntilWithContext(ctx, act, every) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// expectOnMachines fails unless the store has these values, and every machine was launched with that key.
func expectOnMachines(t *testing.T, l *labtest.Lab, key sshKey, dockerConfig string) {
	t.Helper()
	if files := must(l.Store.List(t.Context(), sshKeyFolder))(t); len(files) != 1 || string(must(l.Store.Read(t.Context(), key.file))(t)) != key.text {
		t.Errorf("the store has the SSH keys %v, want %s alone", files, key.file)
	}
	if string(must(l.Store.Secret(t.Context(), "dockerconfig"))(t)) != dockerConfig {
		t.Error("the store has another Docker config")
	}
	pairs := keyPairs(t, l)
	if got := slices.Compact(slices.Collect(maps.Values(pairs))); len(pairs) != 3 || !slices.Equal(got, []string{key.keyPair}) {
		t.Errorf("want a master, a node and a bastion with %s, got %v", key.keyPair, pairs)
	}
}
