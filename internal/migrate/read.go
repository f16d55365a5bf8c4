package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
	"rotator/internal/fault"
	"rotator/internal/kinds"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/workload"
)

func findInstalls(ctx context.Context, api client.Reader, query Query) (installs []Install, err error) {
	if len(query.Named) > 0 {
		installs, err = getInstalls(ctx, api, query.Named)
	} else {
		installs, err = searchInstalls(ctx, api, query.Namespace)
	}
	for i := 0; i < len(installs) && err == nil; i++ {
		installs[i].variables, err = readVariables(ctx, api, installs[i])
	}
	return installs, err
}

func getInstalls(ctx context.Context, api client.Reader, named []Install) (installs []Install, err error) {
	for _, name := range named {
		deployment := &appsv1.Deployment{}
		if err := api.Get(ctx, client.ObjectKey{Namespace: name.Namespace, Name: name.Name}, deployment); err != nil {
			return nil, fault.Failed.Errorf("cannot read %s: %w", name, err).WithHint("name its Deployment as NAMESPACE/NAME")
		}
		found, _ := recognize(deployment)
		installs = append(installs, newInstall(name.Peer, deployment, cmp.Or(found.container, &deployment.Spec.Template.Spec.Containers[0])))
	}
	return installs, nil
}

func searchInstalls(ctx context.Context, api client.Reader, namespace string) (installs []Install, err error) {
	var deployments appsv1.DeploymentList
	if err := api.List(ctx, &deployments, client.InNamespace(namespace)); err != nil {
		return nil, fault.Failed.Errorf("cannot list Deployments: %w", err).WithHint("if you may read only some namespaces, give that of Reloader or Wave with -n")
	}
	for i := range deployments.Items {
		if install, is := recognize(&deployments.Items[i]); is {
			installs = append(installs, install)
		}
	}
	if len(installs) == 0 {
		return nil, fault.Refused.Errorf("no Deployment in %s runs Reloader or Wave", cmp.Or(namespace, "the cluster")).
			WithHint("if its image has another name, pass --reloader NAMESPACE/NAME or --wave NAMESPACE/NAME")
	}
	return installs, nil
}

// readVariables resolves the container's environment, but for what comes from Secrets.
func readVariables(ctx context.Context, api client.Reader, install Install) (map[string]string, error) {
	variables := map[string]string{}
	var failure error
	dataOf := func(name string) map[string]string {
		var configMap corev1.ConfigMap
		if err := api.Get(ctx, client.ObjectKey{Namespace: install.Namespace, Name: name}, &configMap); client.IgnoreNotFound(err) != nil {
			failure = fmt.Errorf("cannot read the environment of %s: %w", install, err)
		}
		return configMap.Data
	}
	for _, source := range install.container.EnvFrom {
		if source.ConfigMapRef != nil {
			for key, value := range dataOf(source.ConfigMapRef.Name) {
				variables[source.Prefix+key] = value
			}
		}
	}
	for _, variable := range install.container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			variables[variable.Name] = expand(variable.Value, variables)
		case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
			variables[variable.Name] = install.Namespace
		case from.ConfigMapKeyRef != nil:
			variables[variable.Name] = dataOf(from.ConfigMapKeyRef.Name)[from.ConfigMapKeyRef.Key]
		default:
			delete(variables, variable.Name)
		}
	}
	return variables, failure
}

// watched returns the namespaces that any install watches. The empty one stands for all.
func (r *Result) watched() (namespaces []string) {
	for _, scope := range []*Scope{r.reloader, r.wave} {
		if scope != nil && len(scope.Namespaces) == 0 {
			return []string{""}
		} else if scope != nil {
			namespaces = append(namespaces, scope.Namespaces...)
		}
	}
	return distinct(namespaces)
}

func (r *Result) readCluster(ctx context.Context, api client.Reader) (*cluster, error) {
	found := &cluster{namespaces: map[string]labels.Set{}, objects: map[consumers.Ref]*digest.Object{}}
	if r.Values.Scope.NamespaceSelector != "" {
		if err := eachMetadata(ctx, api, "Namespace", "", func(m metav1.ObjectMeta) { found.namespaces[m.Name] = m.Labels }); err != nil {
			return nil, fmt.Errorf("cannot list namespaces: %w", err)
		}
	}
	for _, namespace := range r.watched() {
		for _, kind := range slices.Concat(workload.Kinds, workload.Optional) {
			workloads, err := workload.ListKinds(ctx, api, []kinds.Kind{kind}, client.InNamespace(namespace))
			switch {
			case apierrors.IsForbidden(err) && slices.Contains(workload.Optional, kind):
				r.toDo(namespace, "Check the %ss yourself. You may not list them.", kind)
			case err != nil && !meta.IsNoMatchError(err):
				return nil, fault.Failed.Errorf("%w", err).WithHint("it needs to list workloads wherever Reloader or Wave watches them")
			}
			found.workloads = append(found.workloads, workloads...)
		}
		if err := r.readObjects(ctx, api, namespace, found); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (r *Result) readObjects(ctx context.Context, api client.Reader, namespace string, found *cluster) error {
	defaults := r.Values.defaults()
	selector, _ := labels.Parse(r.Values.Scope.ObjectSelector) // standardSelector has parsed it
	marks := digest.Marks{Renamed: defaults.Renamed, Selector: selector}
	for _, kind := range policy.Kinds {
		if !defaults.Reads(kind) {
			continue
		}
		err := eachMetadata(ctx, api, kindNames[kind], namespace, func(m metav1.ObjectMeta) {
			// With no data, either kind has the same traits.
			found.objects[consumers.Ref{Kind: kind, Namespace: m.Namespace, Name: m.Name}] = marks.Of(&corev1.ConfigMap{ObjectMeta: m})
		})
		if apierrors.IsForbidden(err) {
			found.incomplete = true
			r.toDo(namespace, "Check the annotations on %ss, and the names that workloads list, yourself. You may not list %[1]ss.", kindNames[kind])
		} else if err != nil {
			return fmt.Errorf("cannot list %ss: %w", kindNames[kind], err)
		}
	}
	return nil
}

func eachMetadata(ctx context.Context, api client.Reader, kind, namespace string, visit func(metav1.ObjectMeta)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind + "List"}}
		return page, api.List(ctx, page, client.InNamespace(namespace), client.Limit(options.Limit), client.Continue(options.Continue))
	})
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		visit(item.(*metav1.PartialObjectMetadata).ObjectMeta)
		return nil
	})
}

// findCompanions asks the chart for each kind of object that selects a peer's pods now.
func (r *Result) findCompanions(ctx context.Context, api client.Reader) {
	v := &r.Values
	for _, each := range []struct {
		version, kind, selector string
		into                    *Companion
	}{
		{"policy/v1", "PodDisruptionBudget", "selector", &v.PodDisruptionBudget},
		{"networking.k8s.io/v1", "NetworkPolicy", "podSelector", &v.NetworkPolicy},
		{"monitoring.coreos.com/v1", "ServiceMonitor", "selector", &v.ServiceMonitor}, // the peer's Service has its pods' labels
		{"monitoring.coreos.com/v1", "PodMonitor", "selector", &v.PodMonitor},
	} {
		for _, install := range r.Installs {
			list := &unstructured.UnstructuredList{}
			list.SetAPIVersion(each.version)
			list.SetKind(each.kind + "List")
			if err := api.List(ctx, list, client.InNamespace(install.Namespace)); err != nil && !meta.IsNoMatchError(err) {
				r.toDo(install.String(), "Check whether it has a %s, which could not be listed.", each.kind)
			}
			for _, item := range list.Items {
				if each.into.Enabled || !selects(item, each.selector, install.deployment.Spec.Template.Labels) {
					continue
				}
				each.into.Enabled = true
				if each.into == &v.ServiceMonitor || each.into == &v.PodMonitor {
					each.into.Labels = ownLabels(item.GetLabels(), install.deployment.Labels)
				}
				r.toDo(each.kind+" "+item.GetNamespace()+"/"+item.GetName(), "The chart makes its own in place of this, with default settings. Carry over any that you changed.")
			}
		}
	}
}

func selects(item unstructured.Unstructured, field string, podLabels labels.Set) bool {
	var typed metav1.LabelSelector
	raw, _, _ := unstructured.NestedMap(item.Object, "spec", field)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(raw, &typed) != nil {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(&typed)
	return err == nil && !selector.Empty() && selector.Matches(podLabels)
}

// ownLabels leaves those by which Prometheus picks a monitor, and drops those of the peer's chart.
func ownLabels(monitor, deployment map[string]string) map[string]string {
	maps.DeleteFunc(monitor, func(key, value string) bool { return deployment[key] == value })
	return monitor
}
