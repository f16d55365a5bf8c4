package connect

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"rotator/internal/fault"
	"rotator/internal/store"
	awscloud "rotator/pkg/cloud/aws"
)

func TestADenialNamesItsActionAndIsSentOnce(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !request.URL.Query().Has("encryption") {
			requests.Add(1)
		}
		body, _ := io.ReadAll(request.Body)
		w.WriteHeader(http.StatusForbidden)
		switch {
		case strings.Contains(string(body), "Action=TerminateInstances"):
			fmt.Fprint(w, "<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></Response>")
		case request.Method == http.MethodPost:
			fmt.Fprint(w, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
		case strings.HasSuffix(request.URL.Path, "sealed"):
			fmt.Fprint(w, "<Error><Code>AccessDenied</Code><Message>User: a is not authorized to perform: kms:Decrypt on resource: b</Message></Error>")
		default:
			fmt.Fprint(w, "<Error><Code>AccessDenied</Code></Error>")
		}
	}))
	defer server.Close()
	t.Setenv("S3_ENDPOINT", server.URL)
	t.Setenv("S3_ACCESS_KEY_ID", "test")
	t.Setenv("S3_SECRET_ACCESS_KEY", "test")
	config := stoppingAtDenials(aws.Config{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")})
	objects, err := store.NewS3(config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, account := t.Context(), awscloud.New(config, "c")
	for action, call := range map[string]func() error{
		"ec2:TerminateInstances":                                   func() error { return account.Terminate(ctx, []string{"i-1"}) },
		"autoscaling:DescribeAutoScalingGroups":                    func() error { return errorOf(account.Groups(ctx)) },
		"elasticloadbalancing:DeregisterTargets":                   func() error { return account.Deregister(ctx, "arn:group", "i-1") },
		"elasticloadbalancing:DeregisterInstancesFromLoadBalancer": func() error { return account.Deregister(ctx, "classic", "i-1") },
		"s3:PutObject":  func() error { return errorOf(store.Write(ctx, objects, "s3://bucket/file", nil, store.Absent)) },
		"s3:ListBucket": func() error { return errorOf(objects.List(ctx, "s3://bucket/folder")) },
		"kms:Decrypt":   func() error { return errorOf(objects.Get(ctx, "s3://bucket/sealed")) },
	} {
		requests.Store(0)
		if err := call(); !strings.HasPrefix(fault.HintOf(err), "allow "+action+" ") || requests.Load() != 1 {
			t.Errorf("%s was sent %d times, and got the hint %q: %v", action, requests.Load(), fault.HintOf(err), err)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }
