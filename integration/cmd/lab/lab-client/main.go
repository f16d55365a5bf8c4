// Command lab-client is the program of the lab's sample pods on real kubelets.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"

	"rotator/integration/lab/network"
	"rotator/integration/lab/report"
	"rotator/integration/lab/traffic"
)

const tokenDir = "/var/run/secrets/kubernetes.io/serviceaccount/"

func main() {
	idle := flag.Bool("idle", false, "make no calls")
	secret := flag.String("secret", "", "the token Secret that is mounted in place of a projected token")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	log.Print("started")
	if *idle {
		<-ctx.Done()
	} else if err := call(ctx, *secret); err != nil {
		log.Fatal(err)
	}
}

func call(ctx context.Context, secret string) error {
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
	traffic.Client{
		CA: ca, Token: token, Dial: network.To(net.JoinHostPort(host, port)),
		Turn: func(ctx context.Context) error { return ctx.Err() }, // only simulated pods share a rate limit
		Done: func(result traffic.Result) {
			if result.Kind != "" {
				log.Printf("%s: %s", result.Kind, result.Why)
			}
			_ = stream.Encode(result) // the lab stops listening only when the node ends
		},
	}.Run(ctx)
	return nil
}
