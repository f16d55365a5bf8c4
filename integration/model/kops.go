package model

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"rotator/internal/kops"
)

// config is a nodeupconfig.yaml.
type config struct {
	hash        string
	credentials credentials
	signerIDs   [credentialCount]string
}

// userData names a config by its hash. A node's kubernetes-ca bundle is only here.
type userData struct {
	data       []byte
	configHash string
	rootCAs    keys
	bridge     bridge // in that bundle
	release    string // of kOps, whose nodeup it fetches
	createdAt  time.Time
}

// change is one of the writes of which an update consists.
type change struct {
	resource string
	apply    func(*world)
}

// holds reports whether machines of a role are given a credential.
func holds(role kops.Role, name credential) bool {
	switch name {
	case kubernetesCA, ciliumCA:
		return role != kops.Bastion
	case serviceAccount, aggregatorCA, etcdClientsCA, encryptionKey:
		return role.IsMaster()
	}
	return role == kops.ControlPlane
}

// plan renders the store as it is now, and lists what differs from the cloud.
func (w *world) plan(roles []kops.Role) (changes []change) {
	// The JWKS goes live whatever the filter.
	if trusted := w.keyset(serviceAccount).trusts; w.shape.discovery && trusted != w.jwks {
		changes = append(changes, change{"ManagedFile/keys.json", func(w *world) {
			w.put(jwksURL, jwksOf(trusted))
			w.jwks = trusted
			w.after(w.shape.stsRefresh, func(w *world, published int) { w.stsCache = keys(published) }, int(trusted))
		}})
	}
	if w.objects[etcdManifestURL] == nil {
		changes = append(changes, change{"ManagedFile/manifests-etcdmanager-main", func(w *world) { w.put(etcdManifestURL, []byte("image: etcd")) }})
	}
	if w.pendingEdit {
		changes = append(changes, change{"AutoscalingGroup/edited", func(w *world) { w.pendingEdit = false }})
	}
	if len(roles) > 0 && w.shape.filterSpoilsBastion() {
		changes = append(changes, change{"SecurityGroupRule/ssh-to-nodes", func(w *world) { w.violate("a filtered update rewrote the nodes' SSH rules") }})
	}
	for _, g := range w.groups {
		if len(roles) == 0 || slices.Contains(roles, g.role) {
			changes = append(changes, w.planGroup(g)...)
		}
	}
	return changes
}

func (w *world) planGroup(g *group) (changes []change) {
	id, next := g.id, userData{release: w.shape.kopsVersion}
	if g.role != kops.Bastion {
		text, rendered := w.renderConfig(g)
		if current := w.objects[g.configURL()]; current == nil || current.config.hash != rendered.hash {
			changes = append(changes, change{"ManagedFile/nodeupconfig-" + g.name, func(w *world) { w.put(w.groups[id].configURL(), text).config = rendered }})
		}
		next.configHash = rendered.hash
	}
	if g.role == kops.Node {
		next.rootCAs, next.bridge = w.keyset(kubernetesCA).trusts, w.keyset(kubernetesCA).bridge
	}
	if len(g.versions) == 0 || g.latest().configHash != next.configHash || g.latest().rootCAs != next.rootCAs || g.latest().bridge != next.bridge || g.latest().release != next.release {
		changes = append(changes, change{"LaunchTemplate/" + g.name, func(w *world) {
			g := w.groups[id]
			next.data, next.createdAt = w.renderUserData(g, next), time.Now()
			g.versions = append(g.versions, &next)
			w.after(0, (*world).resize, id)
		}})
	}
	// kOps runs its tasks in no fixed order.
	if w.chance(id+len(g.versions), 2) == 0 {
		slices.Reverse(changes)
	}
	return changes
}

func (g *group) configURL() string {
	return configBase + "/igconfig/" + string(g.role) + "/" + g.name + "/nodeupconfig.yaml"
}

const etcdManifestURL = configBase + "/manifests/etcd/main.yaml"

var kubernetesVersion = regexp.MustCompile(`kubernetesVersion: ([\d.]+)`)

func (w *world) renderConfig(g *group) ([]byte, *config) {
	var rendered config
	var cas, ids, apiServer bytes.Buffer
	for name := range keysetCount {
		if !w.shape.has(name) || !holds(g.role, name) {
			continue
		}
		set := w.keyset(name)
		rendered.credentials[name], rendered.signerIDs[name] = set.holding, set.ids[set.signs]
		fmt.Fprintf(&ids, "  %v: %q\n", name, set.ids[set.signs])
		switch {
		case name == serviceAccount:
			apiServer.WriteString("APIServerConfig:\n  ServiceAccountPublicKeys: |\n")
			for bit := range set.trusts.each() {
				apiServer.Write(indented(keyOf(name, bit).publicPEM))
			}
		case name != kubernetesCA || g.role.IsMaster():
			fmt.Fprintf(&cas, "  %v: |\n%s", name, indented(set.bundle(name)))
		}
	}
	if w.shape.encryption && g.role.IsMaster() {
		sum := sha256.Sum256([]byte(w.objects[keysetURLs[encryptionKey]].secret))
		fmt.Fprintf(&apiServer, "  EncryptionConfigSecretHash: %s\n", base64.URLEncoding.EncodeToString(sum[:]))
	}
	text := fmt.Appendf(nil, "%sCAs:\n%sKeypairIDs:\n%s", &apiServer, &cas, &ids)
	if g.role == kops.ControlPlane {
		text = fmt.Appendf(text, "etcdManifests: [%q]\n", etcdManifestURL)
	}
	if version := kubernetesVersion.FindSubmatch(w.objects[configBase+"/config"].data); version != nil {
		text = fmt.Appendf(text, "KubernetesVersion: %s\n", version[1])
	}
	sum := sha256.Sum256(text)
	rendered.hash = base64.StdEncoding.EncodeToString(sum[:])
	return text, &rendered
}

var compressors = sync.Pool{New: func() any { return must(gzip.NewWriterLevel(nil, gzip.NoCompression)) }}

func (w *world) renderUserData(g *group, u userData) []byte {
	if g.role == kops.Bastion {
		return []byte{}
	}
	env := fmt.Appendf(nil, "InstanceGroupName: %s\nNodeupConfigHash: %s\n", g.name, u.configHash)
	if u.rootCAs != 0 {
		env = fmt.Appendf(env, "ConfigServer:\n  CACertificates: |\n%s", indented(keyset{holding: holding{trusts: u.rootCAs}, bridge: u.bridge}.bundle(kubernetesCA)))
	}
	if !w.shape.compressUserData {
		return fmt.Appendf(nil, "#!/bin/bash\nNODEUP_URL_AMD64=%s\ncat > conf/kube_env.yaml << '__EOF_KUBE_ENV'\n%s\n__EOF_KUBE_ENV\n", u.release, env)
	}
	var packed bytes.Buffer
	writer := compressors.Get().(*gzip.Writer)
	defer compressors.Put(writer)
	writer.Reset(&packed)
	must(writer.Write(env))
	must(0, writer.Close())
	return fmt.Appendf(nil, "#!/bin/bash\nNODEUP_URL_AMD64=%s\necho %q | base64 -d | gzip -d > conf/kube_env.yaml\n", u.release, base64.StdEncoding.EncodeToString(packed.Bytes()))
}

func indented(text []byte) (block []byte) {
	for line := range bytes.Lines(text) {
		block = append(append(block, "    "...), line...)
	}
	return block
}

// updateNow is someone else's full update, or their `terraform apply`.
func (w *world) updateNow() {
	for _, change := range w.plan(nil) {
		change.apply(w)
	}
}

func (w *world) checkFilter(roles []kops.Role) error {
	if len(roles) > 0 && !w.shape.canFilterUpdates() {
		return fmt.Errorf("kOps %s has no flag --instance-group-roles", w.shape.kopsVersion)
	}
	return nil
}

// tool is a process's kops.Tool.
type tool struct{ *process }

func (t tool) Version(ctx context.Context) (version string, err error) {
	err = t.do(ctx, call{kopsBinary, "Version", "", reads}, func(w *world) error {
		version = w.shape.kopsVersion
		return nil
	})
	return unless(err, version)
}

func (t tool) Pending(ctx context.Context, roles ...kops.Role) (resources []string, err error) {
	err = t.do(ctx, call{kopsBinary, "Pending", fmt.Sprint(roles), reads}, func(w *world) error {
		if err := w.checkFilter(roles); err != nil {
			return err
		}
		for _, change := range w.plan(roles) {
			resources = append(resources, change.resource)
		}
		return nil
	})
	return unless(err, resources)
}

func (t tool) Update(ctx context.Context, roles ...kops.Role) error {
	return t.update(ctx, roles, false)
}

// terraform is an --apply-command.
func (t tool) terraform(ctx context.Context) error { return t.update(ctx, nil, true) }

// update reads the store once and then writes piece by piece, so it can die halfway.
func (t tool) update(ctx context.Context, roles []kops.Role, byTerraform bool) error {
	ctx = context.WithoutCancel(ctx)
	var changes []change
	err := t.do(ctx, call{kopsBinary, "Update", fmt.Sprint(roles), writes}, func(w *world) error {
		if w.shape.terraform != byTerraform {
			w.violate("`kops update cluster --yes` ran on a cluster that Terraform owns")
		}
		if err := w.checkFilter(roles); err != nil {
			return err
		}
		changes = w.plan(roles)
		return nil
	})
	for _, change := range changes {
		if err != nil {
			break
		}
		time.Sleep(t.world.shape.update / time.Duration(len(changes)))
		err = t.do(ctx, call{kopsChild, "Write", change.resource, writes}, func(w *world) error {
			change.apply(w)
			return nil
		})
	}
	return err
}
