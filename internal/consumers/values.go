package consumers

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Values returns a Secret's or a ConfigMap's keys, as a volume shows them.
func Values(object runtime.Object) map[string][]byte {
	values := map[string][]byte{}
	switch object := object.(type) {
	case *corev1.Secret:
		maps.Copy(values, object.Data)
	case *corev1.ConfigMap:
		maps.Copy(values, object.BinaryData)
		for key, text := range object.Data {
			values[key] = []byte(text)
		}
	}
	return values
}
