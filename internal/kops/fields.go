package kops

import "encoding/json"

// fields is an object that can be edited without losing the fields that rotator does not know.
type fields map[string]json.RawMessage

func (f fields) get(name string, into any) error { return json.Unmarshal(f[name], into) }

func set[T string | []byte | fields | []fields](f fields, name string, value T) {
	f[name], _ = json.Marshal(value) // none of these types can fail
}
