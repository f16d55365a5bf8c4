package kubeapi

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

// These need answers that a real API server gives only by chance. The integration tests have the real one.

func secretJSON(namespace, name, uid, version string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"Secret","metadata":{"namespace":%q,"name":%q,"uid":%q,"resourceVersion":%q}}`, namespace, name, uid, version)
}

// simulatedSecrets lists these Secrets, and leaves requests for a single one to the handler.
func simulatedSecrets(t *testing.T, secrets []string, single http.HandlerFunc) *Client {
	answers := map[string]string{
		"/api":            `{"versions":["v1"]}`,
		"/apis":           `{}`,
		"/api/v1":         `{"groupVersion":"v1","resources":[{"name":"secrets","namespaced":true,"verbs":["list","update"]}]}`,
		"/api/v1/secrets": `{"apiVersion":"v1","kind":"SecretList","items":[` + strings.Join(secrets, ",") + `]}`,
	}
	return simulatedServer(t, answers, single)
}

func TestOnlyAReadExcusesARefusedRewrite(t *testing.T) {
	const notFound = `{"apiVersion":"v1","kind":"Status","status":"Failure","code":404,"reason":"NotFound","details":{"name":%q}}`
	for name, test := range map[string]struct {
		code    int
		read    string
		excused bool
	}{
		"unchanged":            {http.StatusOK, secretJSON("shop", "db", "a", "1"), false},
		"stored since":         {http.StatusOK, secretJSON("shop", "db", "a", "2"), true},
		"made anew":            {http.StatusOK, secretJSON("shop", "db", "b", "1"), true},
		"gone":                 {http.StatusNotFound, fmt.Sprintf(notFound, "db"), true},
		"its resource unknown": {http.StatusNotFound, fmt.Sprintf(notFound, ""), false},
		"a proxy's 404":        {http.StatusNotFound, "no such page", false},
		"unreadable":           {http.StatusInternalServerError, "", false},
	} {
		client := simulatedSecrets(t, []string{secretJSON("shop", "db", "a", "1")}, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut {
				w.WriteHeader(http.StatusConflict)
				return
			}
			w.WriteHeader(test.code)
			fmt.Fprint(w, test.read)
		})
		if _, err := client.Rewrite(t.Context(), []string{"secrets"}); (err == nil) != test.excused {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestATrialIsBoundedAndSaysWhatItLeftOut(t *testing.T) {
	secrets := append(slices.Repeat([]string{secretJSON("big", "any", "a", "1")}, triedInFull+300), secretJSON("last", "picky", "b", "1"))
	client := simulatedSecrets(t, secrets, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.Method == http.MethodGet:
			fmt.Fprint(w, secretJSON("last", "picky", "b", "1"))
		case r.URL.Query().Get("dryRun") != "All":
			t.Error("the trial wrote")
		case strings.HasSuffix(r.URL.Path, "picky"):
			w.WriteHeader(http.StatusForbidden)
		default:
			_, _ = w.Write(body)
		}
	})
	trial, err := client.TryRewrite(t.Context(), []string{"secrets"}, time.Minute)
	if err != nil || trial.Tried != triedInFull+1 || trial.Skipped != 300 || len(trial.Refused) != 1 || len(trial.Altered)+len(trial.Unfinished) > 0 {
		t.Errorf("the trial came to %+v: %v", trial, err)
	}

	stalled := simulatedSecrets(t, secrets[:1], func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice that the client has left
		<-r.Context().Done()
	})
	trial, err = stalled.TryRewrite(t.Context(), []string{"secrets"}, 3*time.Second)
	if err != nil || len(trial.Refused) > 0 || !slices.Equal(trial.Unfinished, []string{"secrets"}) {
		t.Errorf("with a stalled webhook the trial came to %+v: %v", trial, err)
	}
}
