package workloads

import (
	"errors"
	"slices"

	"rotator/internal/sidecar"
)

func (c *syncCommand) notifiers(child *sidecar.Child) ([]sidecar.Notifier, error) {
	var notifiers []sidecar.Notifier
	for _, dir := range distinct(c.noticeDirs) {
		notifiers = append(notifiers, sidecar.NoticeFile{Dir: dir})
	}
	if c.signal != "" {
		signal, err := sidecar.ParseSignal(c.signal)
		if err != nil {
			return nil, err
		}
		for _, find := range c.finders(child) {
			notifiers = append(notifiers, &sidecar.Signal{Signal: signal, Find: find})
		}
	}
	if c.restart {
		notifiers = append(notifiers, child)
	}
	// Last, because they alone can wait on the program.
	posts, err := c.postNotifiers()
	return append(notifiers, posts...), err
}

func (c *syncCommand) finders(child *sidecar.Child) (finders []sidecar.Finder) {
	for _, name := range distinct(c.processes) {
		finders = append(finders, sidecar.ByName(name))
	}
	for _, path := range distinct(c.pidFiles) {
		finders = append(finders, sidecar.ByPIDFile(path))
	}
	if len(finders) == 0 {
		return []sidecar.Finder{child.Find}
	}
	return finders
}

func (c *syncCommand) postNotifiers() (posts []sidecar.Notifier, err error) {
	secure := false
	for _, target := range distinct(c.posts) {
		post, err := sidecar.NewPost(target, c.post)
		if err != nil {
			return nil, err
		}
		posts, secure = append(posts, post), secure || post.Secure()
	}
	if !secure && (c.post.CAFile != "" || c.post.ServerName != "" || c.post.Insecure) {
		return nil, errors.New("--post-ca-file, --post-server-name and --post-insecure need an https:// address in --post")
	}
	return posts, nil
}

func (c *syncCommand) postContradiction() string {
	switch o := c.post; {
	case len(c.posts) == 0 && (len(o.HeaderFiles) > 0 || o.TokenFile != "" || o.PasswordFile != ""):
		return "--post-header-file, --post-token-file and --post-password-file need --post"
	case (o.User == "") != (o.PasswordFile == ""):
		return "--post-user and --post-password-file go together"
	case o.TokenFile != "" && o.PasswordFile != "":
		return "give either --post-token-file or --post-password-file"
	case o.Insecure && o.CAFile != "":
		return "give either --post-ca-file or --post-insecure"
	}
	return ""
}

func distinct(typed []string) (kept []string) {
	for _, value := range typed {
		if !slices.Contains(kept, value) {
			kept = append(kept, value)
		}
	}
	return kept
}
