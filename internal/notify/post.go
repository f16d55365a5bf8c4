package notify

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"rotator/internal/wait"
	"rotator/internal/webhook"
)

// Format is the body of a POST.
type Format string

// The formats.
const (
	Slack Format = "slack"
	JSON  Format = "json"
)

const (
	version  = 1
	attempts = 3
	backoff  = time.Second // times the attempt
)

// slackEscapes keep a name from becoming a mention or a link, as <!channel> would.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func (f Format) encode(notice Notice) ([]byte, error) {
	if f == JSON {
		return json.Marshal(struct {
			Version int `json:"version"`
			Notice
			Text string `json:"text"`
		}{version, notice, notice.Text()})
	}
	return json.Marshal(struct {
		Text        string `json:"text"`
		Markup      bool   `json:"mrkdwn"`
		UnfurlLinks bool   `json:"unfurl_links"`
		UnfurlMedia bool   `json:"unfurl_media"`
	}{Text: slackEscapes.Replace(notice.Text())})
}

// Poster is a webhook.Hook.
type Poster interface {
	Post(ctx context.Context, contentType string, body []byte) error
}

// Posting delivers to a webhook, and tries again where that may help.
func Posting(hook Poster, format Format) func(context.Context, Notice) error {
	return func(ctx context.Context, notice Notice) error {
		body, err := format.encode(notice)
		if err != nil {
			return err
		}
		for attempt := 1; ; attempt++ {
			err := hook.Post(ctx, "application/json", body)
			refusal, answered := errors.AsType[webhook.Refusal](err)
			if err == nil || answered && refusal.Final() || attempt == attempts || wait.Sleep(ctx, time.Duration(attempt)*backoff) != nil {
				return err
			}
		}
	}
}
