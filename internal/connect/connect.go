// Package connect builds a rotation's real edges from the operator's environment.
package connect

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/kube/kubeapi"
	"rotator/internal/probe"
	"rotator/internal/rotation"
	"rotator/internal/store"
	"rotator/pkg/cloud"
	awscloud "rotator/pkg/cloud/aws"
	"rotator/pkg/pki"
)

const (
	awsAttempts = 6
	awsTimeout  = time.Minute
)

// Target is a cluster as the operator named it.
type Target struct {
	Name       string
	StateStore string
	Kubeconfig string
	Context    string
	KopsPath   string
	// WaitTimeout bounds each run of kops or of a script. 0 means no bound.
	WaitTimeout time.Duration
	// StoreOnly is for a command that never calls the API, and so needs no address for it.
	StoreOnly bool
}

// Open reads the cluster's specs and connects to nothing else yet.
// The caller sets the edges' Progress, Apply and Hook.
func Open(ctx context.Context, target Target) (rotation.Edges, kube.Endpoint, error) {
	fail := func(err error) (rotation.Edges, kube.Endpoint, error) { return rotation.Edges{}, kube.Endpoint{}, err }
	target, err := target.cleaned()
	if err != nil {
		return fail(err)
	}
	awsConfig, err := loadAWS(ctx, config.WithRetryMaxAttempts(awsAttempts))
	if err != nil {
		return fail(err)
	}
	objects, err := store.NewS3(stoppingAtDenials(awsConfig))
	if err != nil {
		return fail(err)
	}
	cluster, err := kops.Open(ctx, objects, target.StateStore, target.Name)
	if err != nil {
		if fault.HintOf(err) == "" {
			err = fault.Failed.Errorf("%w", err).WithHint("check --state, and that your AWS credentials are current and may read it")
		}
		return fail(err)
	}
	endpoint, err := findEndpoint(target, cluster)
	if err != nil {
		return fail(err)
	}
	client, err := kubeapi.NewClient(ctx, endpoint)
	if err != nil {
		return fail(fmt.Errorf("the API's address %s: %w", endpoint.Server, err))
	}

	awsConfig.Region = cmp.Or(cluster.Spec.Region(), awsConfig.Region)
	// As in kOps, the role is for the cloud and not for the state store.
	if role := os.Getenv("KOPS_AWS_ROLE_ARN"); role != "" {
		awsConfig.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(awsConfig), role))
	}
	cloudConfig := stoppingAtDenials(awsConfig)
	return rotation.Edges{
		Access:  access{awscloud.NewPermissions(cloudConfig), objects},
		Cluster: cluster, Store: objects, Cloud: awscloud.New(cloudConfig, cluster.Name), Kube: client, NewKey: pki.NewKey,
		Kops:  kops.Binary{Path: cmp.Or(target.KopsPath, "kops"), Cluster: cluster.Name, StateStore: target.StateStore, Timeout: target.WaitTimeout},
		Probe: probe.HTTPS{Endpoint: endpoint, InternalName: internalName(cluster), Forward: client.Forward},
		STS:   webIdentity{sts.NewFromConfig(awsConfig)}, Caller: callerOf(sts.NewFromConfig(awsConfig)),
	}, endpoint, nil
}

// access is the real rotation.Access.
type access struct {
	cloud.Permissions
	*store.S3
}

var (
	stateStoreURL = regexp.MustCompile(`^(?i:s3)://([^/\s]+(?:/[^/]+)*)/*$`)
	clusterName   = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*$`)
)

func (t Target) cleaned() (_ Target, err error) {
	t.Name = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(t.Name)), ".")
	if !clusterName.MatchString(t.Name) {
		return t, fault.Usage.Errorf("%q cannot be a cluster's name", t.Name).WithHint("`kops get clusters` lists the names")
	}
	t.StateStore, err = StateStoreURL(t.StateStore)
	return t, err
}
