package fence

import (
	"context"
	"errors"
	"reflect"
	"testing"
)

var errLost = errors.New("the lease is lost")

// reads may pass a closed fence. Whatever else an edge has is taken for a write.
var reads = []reflect.Type{
	reflect.TypeFor[storeReader](), reflect.TypeFor[kopsReader](), reflect.TypeFor[cloudReader](), reflect.TypeFor[kubeReader](),
}

// The edges behind the fence are nil, so a write that gets through panics.
func TestNoWritePassesAClosedFence(t *testing.T) {
	closed, writes := Fence(func() error { return errLost }), 0
	for i, edge := range []reflect.Value{
		reflect.ValueOf(closed.Store(nil)), reflect.ValueOf(closed.Kops(nil)), reflect.ValueOf(closed.Cloud(nil)), reflect.ValueOf(closed.Kube(nil)),
	} {
		for method := range edge.Type().Methods() {
			if _, isRead := reads[i].MethodByName(method.Name); isRead {
				continue
			}
			arguments := []reflect.Value{edge}
			for n := 1; n < method.Type.NumIn() && (!method.Type.IsVariadic() || n < method.Type.NumIn()-1); n++ {
				arguments = append(arguments, reflect.Zero(method.Type.In(n)))
			}
			results := method.Func.Call(arguments)
			if err, _ := reflect.TypeAssert[error](results[len(results)-1]); !errors.Is(err, errLost) {
				t.Errorf("%s returned %v", method.Name, err)
			}
			writes++
		}
	}
	if writes == 0 {
		t.Error("no write was tried")
	}
}

func TestAScriptRunsOnlyBehindAnOpenFence(t *testing.T) {
	for _, state := range []error{nil, errLost} {
		ran := false
		err := Fence(func() error { return state }).Script(func(context.Context) error { ran = true; return nil })(t.Context())
		if !errors.Is(err, state) || ran != (state == nil) {
			t.Errorf("with the fence saying %v, it ran: %t, with %v", state, ran, err)
		}
	}
}
