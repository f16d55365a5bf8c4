package integration

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// iamActions holds the calls that IAM does not name after themselves. An empty action means that none is needed.
var iamActions = map[string]string{
	"s3:ListObjectsV2":              "s3:ListBucket",
	"s3:HeadBucket":                 "s3:ListBucket",
	"s3:GetBucketEncryption":        "s3:GetEncryptionConfiguration",
	"sts:GetCallerIdentity":         "",
	"sts:AssumeRoleWithWebIdentity": "", // unsigned: the role's trust policy decides
}

// awsActions finds the SDK's input types in the product's source, since no call can be made without one.
func awsActions(t *testing.T) []string {
	actions := map[string]bool{}
	for _, root := range []string{"../cmd", "../internal", "../pkg"} {
		err := filepath.WalkDir(root, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
			if err != nil {
				return err
			}
			for _, call := range awsCalls(file) {
				if action, renamed := iamActions[call]; renamed {
					call = action
				}
				actions[call] = true
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	delete(actions, "")
	return slices.Sorted(maps.Keys(actions))
}

func awsCalls(file *ast.File) (calls []string) {
	// services maps the file's name for each SDK package to IAM's name for its service.
	services := map[string]string{}
	for _, imported := range file.Imports {
		folder, service := path.Split(strings.Trim(imported.Path.Value, `"`))
		if folder != "github.com/aws/aws-sdk-go-v2/service/" {
			continue
		}
		name := service
		if imported.Name != nil {
			name = imported.Name.Name
		}
		services[name] = strings.TrimSuffix(service, "v2")
	}
	for node := range ast.Preorder(file) {
		selector, isSelector := node.(*ast.SelectorExpr)
		if !isSelector {
			continue
		}
		service := services[types.ExprString(selector.X)]
		operation, isInput := strings.CutSuffix(selector.Sel.Name, "Input")
		if service != "" && isInput {
			calls = append(calls, service+":"+operation)
		}
	}
	return calls
}

// isRead leaves out the one read that only a write makes, to choose its encryption.
func isRead(action string) bool {
	if action == "s3:GetEncryptionConfiguration" {
		return false
	}
	return strings.Contains(action, ":Describe") || strings.Contains(action, ":Get") || strings.Contains(action, ":List")
}

type iamStatement struct {
	Sid, Effect      string
	Action, Resource []string
	Condition        json.RawMessage
}

// staysWithinTheCluster excuses Describe calls, which IAM cannot limit to some resources.
func (s iamStatement) staysWithinTheCluster() bool {
	limited := !slices.Contains(s.Resource, "*") || s.Condition != nil
	onlyDescribes := !slices.ContainsFunc(s.Action, func(action string) bool { return !strings.Contains(action, ":Describe") })
	return limited || onlyDescribes
}

func TestIAMPoliciesAllowEveryCallAndNoOther(t *testing.T) {
	all := awsActions(t)
	reads := slices.DeleteFunc(slices.Clone(all), func(action string) bool { return !isRead(action) })
	// kops publishes the JWKS with an ACL, which is a header and no call of its own.
	all = slices.Sorted(slices.Values(append(all, "s3:PutObjectAcl")))
	for name, needed := range map[string][]string{"read.json": reads, "rotate.json": all} {
		var policy struct{ Statement []iamStatement }
		if err := json.Unmarshal([]byte(fileContent(t, "../deploy/iam/"+name)), &policy); err != nil {
			t.Fatal(err)
		}
		var allowed []string
		for _, statement := range policy.Statement {
			allowed = append(allowed, statement.Action...)
			if statement.Effect != "Allow" || !statement.staysWithinTheCluster() {
				t.Errorf("%s: %s is not an Allow that stays within the cluster", name, statement.Sid)
			}
		}
		slices.Sort(allowed)
		allowed = slices.Compact(allowed)
		if !slices.Equal(allowed, needed) {
			t.Errorf("%s allows\n%v\nbut rotator needs\n%v", name, allowed, needed)
		}
	}
}
