// Command lab-client is the program of the lab's sample pods on real kubelets.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"rotator/integration/lab/network"
	"rotator/integration/lab/report"
	"rotator/integration/lab/traffic"
)

const tokenDir = "/var/run/secrets/kubernetes.io/serviceaccount/"

func main() {
	idle := flag.Bool("idle", false, "make no calls")
	count := flag.Bool("count", false, "add one to the counter with each call")
	ingress := flag.Bool("ingress", false, "answer on port 8080, from the first call that succeeds")
	scrape := flag.Bool("scrape", false, "ask every kubelet with each call, and log those that answer; only for real machines, whose sandbox has their addresses")
	secret := flag.String("secret", "", "the token Secret that is mounted in place of a projected token")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	log.Print("started")
	if *idle {
		<-ctx.Done()
	} else if err := call(ctx, *secret, *count, *ingress, *scrape); err != nil {
		log.Fatal(err)
	}
}

func call(ctx context.Context, secret string, count, ingress, scrape bool) error {
	ca, caErr := os.ReadFile(tokenDir + "ca.crt")
	token, tokenErr := os.ReadFile(tokenDir + "token")
	namespace, namespaceErr := os.ReadFile(tokenDir + "namespace")
	name, nameErr := os.Hostname()
	if err := errors.Join(caErr, tokenErr, namespaceErr, nameErr); err != nil {
		return err
	}
	// Only a kubelet sets these, so outside a pod nothing is dialled.
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host != network.ServiceIP {
		return errors.New("this is not a pod of the lab")
	}
	lab, err := net.Dial("tcp", network.Join(host, traffic.ReportPort))
	if err != nil {
		return err
	}
	defer lab.Close()
	stream := json.NewEncoder(lab)
	if err := stream.Encode(traffic.Identity{Namespace: string(namespace), Name: name, Secret: secret, Token: report.DigestOf(token)}); err != nil {
		return err
	}
	serve := sync.OnceFunc(func() { go serveIngress(name) })
	client := traffic.Client{
		CA: ca, Token: token, Counts: count, Dial: network.To(net.JoinHostPort(host, port)),
		Turn: func(ctx context.Context) error { return ctx.Err() }, // only simulated pods share a rate limit
		Done: func(result traffic.Result) {
			if result.Kind != "" {
				log.Printf("%s: %s", result.Kind, result.Why)
			} else if ingress {
				serve()
			}
			_ = stream.Encode(result) // the lab stops listening only when the node ends
		},
	}
	if scrape {
		client.Scraped = func(node string) { log.Print("scraped ", node) }
	}
	client.Run(ctx)
	return nil
}

// serveIngress starts only once the API has answered, as an ingress controller needs its routes before it can serve.
func serveIngress(name string) {
	log.Fatal(http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, name) })))
}
