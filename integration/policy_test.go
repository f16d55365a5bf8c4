package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rotator/integration/lab"
)

// policy is shipped IAM policies, filled in for the lab. It simulates IAM as far as they need.
type policy []iamStatement

func shippedPolicy(t *testing.T, names ...string) (all policy) {
	t.Helper()
	fill := strings.NewReplacer("STATE_BUCKET", strings.TrimPrefix(lab.StateStore, "s3://"), "CLUSTER_NAME", lab.ClusterName)
	for _, name := range names {
		var document struct{ Statement policy }
		if err := json.Unmarshal([]byte(fill.Replace(fileContent(t, "../deploy/iam/"+name))), &document); err != nil {
			t.Fatal(err)
		}
		all = append(all, document.Statement...)
	}
	return all
}

func like(value string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(value)
	})
}

// allows takes the request's parameters as its condition keys. As in IAM, one that is absent matches nothing.
func (p policy) allows(action, resource string, parameters url.Values) bool {
	return slices.ContainsFunc(p, func(s iamStatement) bool {
		var conditions map[string]map[string][]string
		if s.Condition != nil && json.Unmarshal(s.Condition, &conditions) != nil {
			return false
		}
		for operator, keys := range conditions {
			for key, values := range keys {
				given := parameters[strings.TrimPrefix(key, "s3:")]
				if given == nil || !map[string]bool{"StringEquals": slices.Contains(values, given[0]), "StringLike": like(given[0], values)}[operator] {
					return false
				}
			}
		}
		return s.Effect == "Allow" && slices.Contains(s.Action, action) && like(resource, s.Resource)
	})
}

// allowsRequest judges a request to S3 by its path, and any other by its form.
func (p policy) allowsRequest(request *http.Request, form url.Values, exists func(bucket, key string) bool) bool {
	if operation := form.Get("Action"); operation != "" {
		return slices.ContainsFunc([]string{"ec2", "autoscaling", "elasticloadbalancing"}, func(service string) bool { return p.allows(service+":"+operation, "*", nil) })
	}
	bucket, key, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/"), "/")
	query, bucketARN := request.URL.Query(), "arn:aws:s3:::"+bucket
	switch {
	case key == "" && query.Has("encryption"):
		return p.allows("s3:GetEncryptionConfiguration", bucketARN, nil)
	case key == "" && (query.Has("list-type") || request.Method == http.MethodHead):
		return p.allows("s3:ListBucket", bucketARN, query)
	case request.Method == http.MethodGet: // only whoever may list the bucket is told that an object is missing
		return p.allows("s3:GetObject", bucketARN+"/"+key, nil) && (exists(bucket, key) || p.allows("s3:ListBucket", bucketARN, nil))
	}
	return request.Method == http.MethodPut && p.allows("s3:PutObject", bucketARN+"/"+key, nil)
}

// enforced denies all that the policy does not allow.
func (p policy) enforced(exists func(bucket, key string) bool) meddling {
	return func(w http.ResponseWriter, request *http.Request, form url.Values) bool {
		if p.allowsRequest(request, form, exists) {
			return false
		}
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, "<Error><Code>AccessDenied</Code></Error>")
		return true
	}
}

func TestTheFleetsPolicyReachesNoKey(t *testing.T) {
	fleet, bucket := shippedPolicy(t, "fleet.json"), "arn:aws:s3:::"+strings.TrimPrefix(lab.StateStore, "s3://")
	for file, readable := range map[string]bool{
		summaryFile: true, checkpointFile: false, "config": false, "secrets/admin": false, "pki/private/kubernetes-ca/keyset.yaml": false, "backups/etcd/main/etcd.backup.gz": false,
	} {
		if object := bucket + "/" + lab.ClusterName + "/" + file; fleet.allows("s3:GetObject", object, nil) != readable || fleet.allows("s3:PutObject", object, nil) {
			t.Errorf("the policy is wrong about %s", file)
		}
	}
	for query, listable := range map[string]bool{"prefix=&delimiter=/": true, "prefix=": false, "prefix=" + lab.ClusterName + "/secrets/&delimiter=/": false} {
		if fleet.allows("s3:ListBucket", bucket, must(url.ParseQuery(query))(t)) != listable {
			t.Errorf("the policy is wrong about listing with %s", query)
		}
	}
}
