package check

import (
	"errors"
	"slices"
	"testing"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/observe"
)

func TestLaunchDifferences(t *testing.T) {
	script := observe.Boot{Boot: kops.Boot{Settings: map[string]string{"the scripts": "1"}}}
	next := observe.Launch{Boot: script, Template: map[string]string{"ImageId": "ami-2", "KeyName": "ops"}}
	for name, test := range map[string]struct {
		old  observe.Launch
		want []string
	}{
		"the same":   {next, nil},
		"template":   {observe.Launch{Boot: script, Template: map[string]string{"ImageId": "ami-1", "Spot": "true"}}, []string{"ImageId from ami-1 to ami-2", "KeyName from none to ops", "Spot from true to none"}},
		"user data":  {observe.Launch{Boot: observe.Boot{Boot: kops.Boot{Settings: map[string]string{"the scripts": "2", "PROXY": "3"}}}, Template: next.Template}, []string{"PROXY", "the scripts"}},
		"gone":       {observe.Launch{Boot: script, Template: nil}, []string{"its launch template version is gone, and so cannot be compared"}},
		"unreadable": {observe.Launch{Boot: observe.Boot{Flaw: errors.New("it is damaged")}, Template: next.Template}, []string{"it is damaged"}},
	} {
		if got := LaunchDifferences(test.old, next); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestConfigDifferences(t *testing.T) {
	next, err := kops.ParseNodeupConfig([]byte(`
KeypairIDs: {kubernetes-ca: "1"}
KubernetesVersion: 1.35.0
APIServerConfig:
  KubeAPIServer:
    serviceAccountIssuer: https://new
    additionalServiceAccountIssuers: [https://kept]
    apiAudiences: [b, a]
    anonymousAuth: false
    featureGates: {One: "true", Two: "false"}
    etcdServers: [https://127.0.0.1:4001]
`))
	if err != nil {
		t.Fatal(err)
	}
	same := []string{"--api-audiences=a,b", "--anonymous-auth=false", "--feature-gates=Two=false,One=true", "--etcd-servers=https://other", "--v=2"}
	for name, test := range map[string]struct {
		machine kube.RunningMachine
		issuer  string
		want    []string
	}{
		"nothing known": {},
		"the same":      {kube.RunningMachine{KubeletVersion: "v1.35.0", APIServerArgs: same}, "https://new", nil},
		"issuer":        {issuer: "https://old", want: []string{"the token issuer from https://old to https://new, after which every pod's token is refused"}},
		"issuer kept":   {issuer: "https://kept", want: []string{"the token issuer from https://kept to https://new"}},
		"version":       {machine: kube.RunningMachine{KubeletVersion: "v1.34.3"}, want: []string{"Kubernetes from 1.34.3 to 1.35.0"}},
		"flags": {
			machine: kube.RunningMachine{APIServerArgs: []string{"--api-audiences=a", "--anonymous-auth=true", "--feature-gates=One=true"}},
			want:    []string{"kube-apiserver's --anonymous-auth", "kube-apiserver's --api-audiences", "kube-apiserver's --feature-gates"},
		},
	} {
		if got := ConfigDifferences(test.machine, test.issuer, next); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
