package aws_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"rotator/pkg/cloud"
	"rotator/pkg/cloud/aws"
)

func TestPermissionsAreOnlyEverTriedAsDryRuns(t *testing.T) {
	const unknown = "InvalidInstanceID.NotFound"
	for name, test := range map[string]struct {
		answers map[string]string // by action and template; "" is success, and the rest are allowed
		want    map[cloud.Action]bool
		fails   bool
	}{
		"one template of two is denied": {
			answers: map[string]string{"ModifyLaunchTemplate lt-1": "UnauthorizedOperation"},
			want:    map[cloud.Action]bool{cloud.TerminateInstances: true, cloud.TagInstances: true, cloud.CreateTemplateVersion: true, cloud.ModifyTemplate: false},
		},
		"an instance is gone": {
			answers: map[string]string{"TerminateInstances ": unknown, "CreateTags ": unknown}, fails: true,
			want: map[cloud.Action]bool{cloud.CreateTemplateVersion: true, cloud.ModifyTemplate: true},
		},
		"the endpoint ignores DryRun": {answers: map[string]string{"DescribeInstances ": ""}, fails: true},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			action := request.FormValue("Action")
			if request.FormValue("DryRun") != "true" || test.want == nil && action != "DescribeInstances" {
				t.Errorf("%s: %s could have changed something", name, action)
			}
			code, special := test.answers[action+" "+request.FormValue("LaunchTemplateId")]
			if !special {
				code = "DryRunOperation"
			}
			if code != "" {
				w.WriteHeader(http.StatusPreconditionFailed)
				fmt.Fprintf(w, "<Response><Errors><Error><Code>%s</Code></Error></Errors></Response>", code)
			}
		}))
		permissions := aws.NewPermissions(sdk.Config{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: sdk.AnonymousCredentials{}})
		got, err := permissions.Allowed(t.Context(), []string{"i-1"}, []cloud.Template{{ID: "lt-1", Version: 1}, {ID: "lt-2", Version: 1}})
		if !maps.Equal(got, test.want) || (err != nil) != test.fails {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
		server.Close()
	}
}
