package migrate

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// carried says of each variable that the controller reads too whether its value may be printed.
var carried = map[string]bool{
	"ALERT_ON_RELOAD": true, "ALERT_SINK": true, "ALERT_ADDITIONAL_INFO": true, "NO_PROXY": true,
	"ALERT_WEBHOOK_URL": false, "ALERT_WEBHOOK_PROXY": false, "HTTPS_PROXY": false, "HTTP_PROXY": false,
}

// carryEnvironment keeps the chat alerts going. A reference is copied, and a URL is asked for in a Secret.
func (r *Result) carryEnvironment(install Install, v *Values) {
	keep := func(kind, name string) {
		r.toDo(kind+" "+install.Namespace+"/"+name, "The values refer to this object. Have it in the release's namespace, and see that uninstalling Reloader does not delete it.")
	}
	for _, variable := range install.container.Env {
		printable, isCarried := carried[strings.ToUpper(variable.Name)]
		switch from := variable.ValueFrom; {
		case !isCarried || from == nil && variable.Value == "":
			continue
		case from != nil && from.SecretKeyRef != nil:
			keep("Secret", from.SecretKeyRef.Name)
		case from != nil && from.ConfigMapKeyRef != nil:
			keep("ConfigMap", from.ConfigMapKeyRef.Name)
		case from == nil && !printable:
			variable.Value, variable.ValueFrom = "", &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: alertsSecret}, Key: variable.Name,
			}}
			r.toDo(install.String(), "Put the value of %s in the Secret %s, under that key, in the release's namespace. It may hold a token, so it is not printed.", variable.Name, alertsSecret)
		}
		if variable.Name == "ALERT_ON_RELOAD" {
			r.differs("", "Chat alerts go to the same address, in other words.")
		}
		v.ExtraEnv = append(v.ExtraEnv, variable)
	}
	for _, source := range install.container.EnvFrom {
		if source.SecretRef != nil {
			keep("Secret", source.SecretRef.Name)
			r.toDo("Secret "+install.Namespace+"/"+source.SecretRef.Name, "This Secret was not read. If it sets %s, put that in scope.namespaces.", namespaceVariable)
		} else if source.ConfigMapRef != nil {
			keep("ConfigMap", source.ConfigMapRef.Name)
		}
	}
	v.ExtraEnvFrom = install.container.EnvFrom
}
