package traffic

import "rotator/integration/lab/report"

// ReportPort is where, on the API's Service address, a real node takes the results of its pods.
// A pod sends its Identity and then each Result as JSON, and holds the connection for as long as it runs.
const ReportPort = 28080

// Identity names a pod and its token.
type Identity struct {
	Namespace, Name string
	// Secret is the token Secret that it read its token from, if any.
	Secret string
	Token  report.Digest
}

// Result is how one call ended.
type Result struct {
	// Kind and Why are empty if it succeeded.
	Kind, Why string
	// Wrote is the counter's value, if the call stored one.
	Wrote int `json:",omitempty"`
}
