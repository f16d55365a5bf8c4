package traffic

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"

	"rotator/integration/lab/network"
)

type listedNode struct {
	Metadata struct{ Name string }
	Status   struct {
		Addresses       []struct{ Type, Address string }
		DaemonEndpoints struct{ KubeletEndpoint struct{ Port int } }
	}
}

// scrape does what metrics-server does: it dials each kubelet itself, and verifies it with the pod's own CA.
func (c Client) scrape(ctx context.Context, transport *http.Transport) Result {
	var nodes struct{ Items []listedNode }
	body, err := c.call(ctx, transport, http.MethodGet, "/api/v1/nodes", nil)
	if err == nil {
		err = json.Unmarshal(body, &nodes)
	}
	if err != nil {
		return Classify(err)
	}
	failures := make([]error, len(nodes.Items))
	var asking sync.WaitGroup
	for i, node := range nodes.Items {
		asking.Go(func() {
			if failures[i] = c.askKubelet(ctx, transport.Clone(), node); failures[i] == nil {
				c.Scraped(node.Metadata.Name)
			}
		})
	}
	asking.Wait()
	return Classify(errors.Join(failures...))
}

func (c Client) askKubelet(ctx context.Context, transport *http.Transport, node listedNode) error {
	for _, address := range node.Status.Addresses {
		if address.Type == "InternalIP" {
			transport.DialContext = network.To(network.Join(address.Address, node.Status.DaemonEndpoints.KubeletEndpoint.Port)).DialContext
			_, err := c.send(ctx, transport, http.MethodGet, "https://"+node.Metadata.Name+"/metrics/probes", nil)
			return err
		}
	}
	return errors.New(node.Metadata.Name + " has no address yet")
}
