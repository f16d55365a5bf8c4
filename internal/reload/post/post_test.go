package post

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestEachSinkGetsItsAlertAfterARefusal(t *testing.T) {
	const text = "prod: Deployment shop/api: Restarting: secret/db changed"
	asJSON := `application/json {"text":"` + text + `"}`
	for sink, want := range map[string]string{"Slack ": asJSON, "teams": asJSON, "gchat": asJSON, "": "text/plain; charset=utf-8 " + text} {
		t.Run(sink, func(t *testing.T) {
			t.Parallel()
			var refused atomic.Bool
			got := make(chan string)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !refused.Swap(true) {
					http.Redirect(w, r, "/login", http.StatusFound)
					return
				}
				body, _ := io.ReadAll(r.Body)
				got <- r.Header.Get("Content-Type") + " " + string(body)
			}))
			defer server.Close()
			env := map[string]string{"ALERT_ON_RELOAD": "true", "ALERT_SINK": sink, "ALERT_WEBHOOK_URL": server.URL + "\r\n", "ALERT_ADDITIONAL_INFO": "prod"}
			alerts, err := AlertsFrom(func(name string) string { return env[name] })
			if err != nil {
				t.Fatal(err)
			}
			go func() { _ = alerts.Start(t.Context()) }()
			alerts.Say("Deployment shop/api", "Restarting", "secret/db changed")
			if got := <-got; got != want {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestNoErrorQuotesTheURL(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	outbox, err := NewOutbox("alert", server.URL+"/t0ken", "")
	if err != nil {
		t.Fatal(err)
	}
	_, badURL := NewOutbox("alert", "chat.example/t0ken", "")
	_, badProxy := NewOutbox("alert", server.URL, "http://me:t0ken@[")
	for _, err := range []error{outbox.hook.Post(t.Context(), "text/plain", nil), badURL, badProxy} {
		if err == nil || strings.Contains(err.Error(), "t0ken") {
			t.Errorf("got %v", err)
		}
	}
}

func TestMessagesDoNotPileUp(t *testing.T) {
	outbox, _ := NewOutbox("webhook", "http://127.0.0.1", "")
	for range 5 {
		outbox.Add(Change("secret", "shop", "db"))
	}
	if len(outbox.waiting) != 1 {
		t.Errorf("%d wait about one object", len(outbox.waiting))
	}
	for i := range 2 * maxWaiting {
		outbox.Add(Change("secret", "shop", fmt.Sprint(i)))
	}
	if len(outbox.waiting) != maxWaiting {
		t.Errorf("%d wait", len(outbox.waiting))
	}
}
