package kubeapi

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"rotator/internal/kube"
)

const (
	specJSON     = `{"initContainers":[{"name":"init","args":["a"]}],"containers":[{"name":"app"}]}`
	templateJSON = `{"template":{"spec":` + specJSON + `}}`
)

func objectJSON(name, metadata, spec, status string) string {
	return fmt.Sprintf(`{"metadata":{"namespace":"shop","name":%q%s},"spec":%s,"status":{%s}}`, name, metadata, spec, status)
}

func TestValuesOfEveryKindThatWillMakePods(t *testing.T) {
	const owned = `,"ownerReferences":[{"kind":"StatefulSet","name":"owner","controller":true}]`
	list := func(items ...string) string { return `{"items":[` + strings.Join(items, ",") + `]}` }
	plain := objectJSON("a", "", templateJSON, "")
	client := simulatedServer(t, map[string]string{
		"/apis/apps/v1/deployments":      list(plain),
		"/apis/apps/v1/statefulsets":     list(plain),
		"/apis/apps/v1/daemonsets":       list(plain, strings.Replace(objectJSON(kube.KubeletPatchSet.Name, "", templateJSON, ""), "shop", kube.KubeletPatchSet.Namespace, 1)),
		"/apis/apps/v1/replicasets":      list(plain, objectJSON("revision", owned, templateJSON, "")),
		"/api/v1/replicationcontrollers": list(plain, objectJSON("no-template", "", "{}", "")),
		"/apis/batch/v1/cronjobs":        list(objectJSON("a", "", `{"jobTemplate":{"spec":`+templateJSON+`}}`, "")),
		"/apis/batch/v1/jobs":            list(plain, objectJSON("done", "", templateJSON, `"conditions":[{"type":"Complete","status":"True"}]`)),
		"/api/v1/pods":                   list(objectJSON("bare", "", specJSON, ""), objectJSON("owner-0", owned, specJSON, ""), objectJSON("ended", "", specJSON, `"phase":"Failed"`)),
	}, http.NotFound)
	var got []string
	err := client.podValues(t.Context(), func(value kube.Value) { got = append(got, value.Kind+" "+value.Ref.Name) })
	want := []string{"Deployment a", "StatefulSet a", "DaemonSet a", "ReplicaSet a", "ReplicationController a", "CronJob a", "Job a", "Pod bare", "StatefulSet owner"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
}

func TestAReplacementIsRehearsedFromItsWorkloadsTemplate(t *testing.T) {
	const claims = `{"template":{"spec":` + specJSON + `},"volumeClaimTemplates":[{"metadata":{"name":"data"}}]}`
	documents := map[string]string{
		"/api/v1/namespaces/shop/pods/old":              objectJSON("old", "", "{}", ""),
		"/apis/apps/v1/namespaces/shop/deployments/db":  objectJSON("db", "", templateJSON, ""),
		"/apis/apps/v1/namespaces/shop/statefulsets/db": objectJSON("db", "", claims, ""),
	}
	for kind, want := range map[string]string{kube.Deployment: `"name":"init"`, kube.StatefulSet: `"claimName":"data"`} {
		var created []byte
		client := simulatedServer(t, documents, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Get("dryRun") == "All" {
				created, _ = io.ReadAll(r.Body)
			}
			fmt.Fprint(w, "{}")
		})
		err := client.Rehearse(t.Context(), kube.Rehearsal{Write: kube.Replacing, Ref: kube.Ref{Namespace: "shop", Name: "old"}, Workload: kube.Workload{Kind: kind, Ref: kube.Ref{Namespace: "shop", Name: "db"}}})
		if err != nil || !strings.Contains(string(created), want) {
			t.Errorf("%s: no %s in %s (%v)", kind, want, created, err)
		}
	}
}
