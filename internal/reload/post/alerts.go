package post

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"rotator/internal/fault"
	"rotator/internal/words"
)

// Alerts are messages for a chat.
type Alerts struct {
	*Outbox
	plain  bool // else JSON with a text field, which Slack, Teams and Google Chat all take
	prefix string
}

// AlertsFrom reads the variables that Reloader does. It returns nil if alerts are off.
func AlertsFrom(getenv func(string) string) (*Alerts, error) {
	get := func(name string) string { return strings.TrimSpace(getenv(name)) }
	on, err := strconv.ParseBool(cmp.Or(get("ALERT_ON_RELOAD"), "false"))
	if err != nil {
		return nil, fault.Usage.Errorf("ALERT_ON_RELOAD is neither true nor false")
	}
	if !on {
		return nil, nil
	}
	sink, err := words.Choose("ALERT_SINK", cmp.Or(get("ALERT_SINK"), "raw"), []string{"slack", "teams", "gchat", "raw", "webhook"})
	if err != nil {
		return nil, err
	}
	outbox, err := NewOutbox("alert", get("ALERT_WEBHOOK_URL"), get("ALERT_WEBHOOK_PROXY"))
	if err != nil {
		return nil, fault.Usage.Errorf("cannot use ALERT_WEBHOOK_URL: %w", err).WithHint("set it to the chat's incoming webhook, or unset ALERT_ON_RELOAD")
	}
	alerts := &Alerts{Outbox: outbox, plain: sink == "raw" || sink == "webhook"}
	if info := get("ALERT_ADDITIONAL_INFO"); info != "" {
		alerts.prefix = info + ": "
	}
	return alerts, nil
}

// Say queues one line about a workload.
func (a *Alerts) Say(workload, reason, message string) {
	topic, text := workload+" "+reason, fmt.Sprintf("%s%s: %s: %s", a.prefix, workload, reason, message)
	if a.plain {
		a.Add(Message{topic, "text/plain; charset=utf-8", []byte(text)})
	} else {
		a.Add(asJSON(topic, map[string]string{"text": text}))
	}
}
