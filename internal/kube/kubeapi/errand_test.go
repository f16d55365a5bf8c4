package kubeapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// managerOfKops is the static pod in one of kOps' own test results.
func managerOfKops(t *testing.T) *corev1.Pod {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/kops").Output()
	if err != nil {
		t.Fatal(err)
	}
	manifest, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), "tests/integration/update_cluster/ha/data/aws_s3_object_manifests-etcdmanager-main-master-us-test-1a_content"))
	pod := &corev1.Pod{}
	if err == nil {
		err = yaml.Unmarshal(manifest, pod)
	}
	if err != nil {
		t.Fatal(err)
	}
	pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	return pod
}

// simulatedMaster gives each new pod a status, and lists what is done to pods.
func simulatedMaster(t *testing.T, manager *corev1.Pod, status corev1.PodStatus) (client *Client, created *corev1.Pod, writes *[]string) {
	created, writes = &corev1.Pod{}, new([]string)
	client = simulatedServer(t, map[string]string{"/api/v1/nodes": oneMaster}, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			*writes = append(*writes, strings.TrimSpace(r.Method+" "+r.URL.Query().Get("dryRun")))
		}
		list := corev1.PodList{TypeMeta: metav1.TypeMeta{Kind: "PodList", APIVersion: "v1"}}
		switch {
		case r.Method == http.MethodPost:
			_ = json.NewDecoder(r.Body).Decode(created)
			created.Name, created.Status = "errand", status
			fallthrough
		case path.Base(r.URL.Path) == "errand":
			_ = json.NewEncoder(w).Encode(created)
		case strings.HasPrefix(r.URL.Query().Get("labelSelector"), "k8s-app"):
			list.Items = []corev1.Pod{*manager}
			fallthrough
		default:
			_ = json.NewEncoder(w).Encode(list)
		}
	})
	return client, created, writes
}

var readyStatus = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}

func TestARelayRunsTheEtcdThatKopsBringsAndIsDeleted(t *testing.T) {
	client, pod, writes := simulatedMaster(t, managerOfKops(t), readyStatus)
	stop, err := client.Relay(t.Context(), "i-1", "2001:db8::1", []int{3996, 3997})
	if err != nil {
		t.Fatal(err)
	}
	stop()
	last := pod.Spec.Containers[1]
	if !strings.HasPrefix(last.Image, "registry.k8s.io/etcd:") || !slices.Contains(last.Command, "--endpoints=[2001:db8::1]:3997") || fmt.Sprint(*writes) != "[POST DELETE]" {
		t.Errorf("%s runs %q, after %v", last.Image, last.Command, *writes)
	}
	if trimmed := TrimPod(pod); !trimmed.GoesWithMachine() || trimmed.HasToken {
		t.Errorf("a drain or a restart would wait for %+v", trimmed)
	}
}

func TestAnErrandThatFailsSaysWhyAndIsDeleted(t *testing.T) {
	for want, state := range map[string]corev1.PodStatus{
		"ErrImageNeverPull": {Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImageNeverPull"}}}}},
		"no volume":         {Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: "no volume\n"}}}}},
		"too many pods":     {Phase: corev1.PodFailed, Message: "too many pods"},
	} {
		client, _, writes := simulatedMaster(t, managerOfKops(t), state)
		if err := client.TakeEtcdKeys(t.Context(), "i-1", errandPatience); err == nil || !strings.Contains(err.Error(), want) || fmt.Sprint(*writes) != "[POST DELETE]" {
			t.Errorf("%s: got %v, after %v", want, err, *writes)
		}
	}
}

func TestOnlyAMirrorPodChoosesAnErrandsImage(t *testing.T) {
	impostor := managerOfKops(t)
	impostor.Annotations = nil
	client, _, writes := simulatedMaster(t, impostor, readyStatus)
	if err := client.TakeEtcdKeys(t.Context(), "i-1", errandPatience); err == nil || len(*writes) > 0 {
		t.Errorf("got %v, after %v", err, *writes)
	}
}

func TestTheRehearsalOfTakingKeysIsADryRun(t *testing.T) {
	client, _, writes := simulatedMaster(t, managerOfKops(t), readyStatus)
	if err := client.CanTakeEtcdKeys(t.Context(), "i-1"); err != nil || fmt.Sprint(*writes) != "[POST All]" {
		t.Errorf("got %v, after %v", err, *writes)
	}
}
