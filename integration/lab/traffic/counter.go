package traffic

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
)

const counterPath = "/api/v1/namespaces/samples/configmaps/counter"

// counter is a ConfigMap. Its metadata goes back as it came, so a write succeeds only over what was read.
type counter struct {
	Metadata json.RawMessage `json:"metadata"`
	Data     struct {
		Value string `json:"value"`
	} `json:"data"`
}

// count stores one more than it reads.
func (c Client) count(ctx context.Context, transport http.RoundTripper) Result {
	var stored counter
	body, err := c.call(ctx, transport, http.MethodGet, counterPath, nil)
	if err == nil {
		err = json.Unmarshal(body, &stored)
	}
	if err != nil {
		return Classify(err)
	}
	value, err := strconv.Atoi(stored.Data.Value)
	if err != nil {
		return Classify(err)
	}
	stored.Data.Value = strconv.Itoa(value + 1)
	body, _ = json.Marshal(stored) // it has just been parsed
	if _, err := c.call(ctx, transport, http.MethodPut, counterPath, body); err != nil {
		return Classify(err)
	}
	return Result{Wrote: value + 1}
}
