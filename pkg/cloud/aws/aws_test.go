package aws_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"

	"rotator/pkg/cloud"
	"rotator/pkg/cloud/aws"
)

// scripted answers in AWS's own XML, with what moto never does: pages, lag and throttling.
// A reply is chosen by the action and the page's token. Each is throttled once first.
func scripted(t *testing.T, replies map[string]string) (cloud.Cloud, *[]url.Values) {
	var mu sync.Mutex
	var answered []url.Values
	throttle := false
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		throttle = !throttle
		if throttle {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		action := request.FormValue("Action")
		body, known := replies[action+request.FormValue("NextToken")]
		if !known {
			t.Errorf("unexpected call %s", action)
		}
		answered = append(answered, request.Form)
		if request.FormValue("Version") != "2016-11-15" { // all but EC2 wrap it
			body = fmt.Sprintf("<%[1]sResult>%s</%[1]sResult>", action, body)
		}
		fmt.Fprintf(w, "<%[1]sResponse>%s</%[1]sResponse>", action, body)
	}))
	t.Cleanup(server.Close)
	noDelay := func(options *retry.StandardOptions) { options.MaxBackoff = time.Millisecond }
	return aws.New(sdk.Config{
		Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: sdk.AnonymousCredentials{},
		Retryer: func() sdk.Retryer { return retry.NewStandard(noDelay) },
	}, "c"), &answered
}

func group(name, rest string, members ...string) string {
	return fmt.Sprintf(`<AutoScalingGroups><member><AutoScalingGroupName>%[1]s.c</AutoScalingGroupName><DesiredCapacity>2</DesiredCapacity>
		<Tags><member><Key>KubernetesCluster</Key><Value>c</Value></member><member><Key>kops.k8s.io/instancegroup</Key><Value>%[1]s</Value></member></Tags>
		<Instances>%s</Instances>%s</member></AutoScalingGroups>`, name, strings.Join(members, ""), rest)
}

func template(version string) string {
	return "<LaunchTemplateId>lt-1</LaunchTemplateId><Version>" + version + "</Version>"
}

func member(id, state string) string {
	return fmt.Sprintf("<member><InstanceId>%s</InstanceId><LifecycleState>%s</LifecycleState><LaunchTemplate>%s</LaunchTemplate></member>", id, state, template("7"))
}

func instance(id, state string, tags ...string) string {
	var set strings.Builder
	for pair := range slices.Chunk(append(tags, "aws:ec2launchtemplate:id", "lt-1", "aws:ec2launchtemplate:version", "6"), 2) {
		fmt.Fprintf(&set, "<item><key>%s</key><value>%s</value></item>", pair[0], pair[1])
	}
	return fmt.Sprintf("<item><instancesSet><item><instanceId>%s</instanceId><instanceState><name>%s</name></instanceState><tagSet>%s</tagSet></item></instancesSet></item>", id, state, &set)
}

func TestInventoryJoinsPagedAndLaggingReplies(t *testing.T) {
	const detached = "kops.k8s.io/detached-from-asg"
	c, _ := scripted(t, map[string]string{
		"DescribeAutoScalingGroups": "<NextToken>2</NextToken>" + group("mixed",
			"<WarmPoolConfiguration/><MixedInstancesPolicy><LaunchTemplate><LaunchTemplateSpecification>"+template("$Latest")+"</LaunchTemplateSpecification></LaunchTemplate></MixedInstancesPolicy>",
			member("i-tagged-only", "InService"), member("i-dead", "InService"), member("i-unseen", "Pending"), member("i-detaching", "Detaching")),
		"DescribeAutoScalingGroups2": group("pinned", "<LaunchTemplate>"+template("3")+"</LaunchTemplate>"+
			"<SuspendedProcesses><member><ProcessName>AZRebalance</ProcessName></member><member><ProcessName>Launch</ProcessName></member></SuspendedProcesses>"),
		"DescribeLaunchTemplates": "<launchTemplates><item><launchTemplateId>lt-1</launchTemplateId><latestVersionNumber>7</latestVersionNumber></item></launchTemplates>",
		"DescribeWarmPool":        "<NextToken>2</NextToken>",
		"DescribeWarmPool2":       "<Instances>" + member("i-warm", "Warmed:Stopped") + "</Instances>",
		"DescribeInstances": "<nextToken>2</nextToken><reservationSet>" + instance("i-tagged-only", "running", detached, "mixed.c") +
			instance("i-dead", "terminated") + instance("i-warm", "stopped") + "</reservationSet>",
		"DescribeInstances2": "<reservationSet>" + instance("i-detaching", "running", detached, "mixed.c") +
			instance("i-detached", "running", detached, "mixed.c") + instance("i-karpenter", "running") + "</reservationSet>",
	})
	inventory, err := c.Inventory(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var groups []string
	for _, g := range inventory.Groups {
		groups = append(groups, fmt.Sprint(g.InstanceGroup, " ", g.Template.Version, " ", g.Pinned, " ", g.Suspended))
	}
	if want := []string{"mixed 7 false []", "pinned 3 true [Launch]"}; !slices.Equal(groups, want) {
		t.Errorf("groups: got %q, want %q", groups, want)
	}
	got := map[string]string{}
	for _, i := range inventory.Instances {
		got[i.ID] = fmt.Sprintf("%s %s v%d detached=%v", i.Group, i.State, i.Template.Version, i.Detached)
	}
	if want := map[string]string{
		"i-tagged-only": "mixed.c running v6 detached=false",
		"i-dead":        "mixed.c terminated v6 detached=false",
		"i-unseen":      "mixed.c running v7 detached=false",
		"i-warm":        "mixed.c warm v6 detached=false",
		"i-detaching":   "mixed.c running v6 detached=true",
		"i-detached":    "mixed.c running v6 detached=true",
		"i-karpenter":   " running v6 detached=false",
	}; !reflect.DeepEqual(got, want) {
		t.Errorf("instances:\n got %q\nwant %q", got, want)
	}
}

func TestDetachTagsFirstAndTakesTwentyAtATime(t *testing.T) {
	c, answered := scripted(t, map[string]string{"CreateTags": "", "DetachInstances": ""})
	ids := make([]string, 21)
	for i := range ids {
		ids[i] = fmt.Sprint("i-", i)
	}
	if err := c.Detach(t.Context(), "nodes.c", ids); err != nil {
		t.Fatal(err)
	}
	var calls []string
	for _, form := range *answered {
		calls = append(calls, form.Get("Action")+" "+form.Get("ResourceId.1")+form.Get("InstanceIds.member.1")+" "+form.Get("ShouldDecrementDesiredCapacity"))
	}
	if want := []string{"CreateTags i-0 ", "DetachInstances i-0 false", "CreateTags i-20 ", "DetachInstances i-20 false"}; !slices.Equal(calls, want) {
		t.Errorf("got %q, want %q", calls, want)
	}
}

func TestInventoryOfAsksEC2AboutThoseGroupsAlone(t *testing.T) {
	c, answered := scripted(t, map[string]string{
		"DescribeAutoScalingGroups":  "<NextToken>2</NextToken>" + group("masters", "", member("i-master", "InService")),
		"DescribeAutoScalingGroups2": group("nodes", "", member("i-node", "InService")),
		"DescribeInstances":          "<reservationSet>" + instance("i-master", "shutting-down") + "</reservationSet>",
	})
	got, err := c.InventoryOf(t.Context(), []string{"masters"})
	if err != nil || len(got.Groups) != 1 || len(got.Instances) != 1 || got.Instances[0].State != cloud.Terminating {
		t.Fatalf("got %+v, %v", got, err)
	}
	asked := (*answered)[len(*answered)-1]
	filters := fmt.Sprintf("%s=%s %s=%s", asked.Get("Filter.1.Name"), asked.Get("Filter.1.Value.1"), asked.Get("Filter.2.Name"), asked.Get("Filter.2.Value.1"))
	if want := "tag:kops.k8s.io/instancegroup=masters tag:KubernetesCluster=c"; filters != want {
		t.Errorf("the filters were %q, want %q", filters, want)
	}
}

func TestLaunchFailureIsOverOnceALaunchFollows(t *testing.T) {
	const (
		failed   = "<member><Description>Launching a new EC2 instance.</Description><StatusCode>Failed</StatusCode><StatusMessage>no capacity</StatusMessage></member>"
		launched = "<member><Description>Launching a new EC2 instance: i-1</Description><StatusCode>PreInService</StatusCode></member>"
		detached = "<member><Description>Detaching EC2 instance: i-2</Description><StatusCode>Successful</StatusCode></member>"
	)
	for newestFirst, want := range map[string]string{detached + failed + launched: "no capacity", detached + launched + failed: ""} {
		c, _ := scripted(t, map[string]string{"DescribeScalingActivities": "<Activities>" + newestFirst + "</Activities>"})
		if got, err := c.LaunchFailure(t.Context(), "nodes.c"); err != nil || got != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}
