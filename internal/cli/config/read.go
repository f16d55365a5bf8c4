package config

import (
	"bytes"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"rotator/internal/fault"
	"rotator/internal/words"
)

const (
	// largestFile is room for some thousand clusters.
	largestFile = 256 << 10
	// mostNodes bounds what aliases can make of a small file, and ends one that includes itself.
	mostNodes = 100_000
	version   = "1"

	shapeHint = "a file holds defaults and clusters, with a line such as `max-surge: 20%` for each flag; see docs/config.md"
)

// Load asks for no size, because the file may be a pipe.
func Load(path string) (File, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, largestFile+1))
	}
	switch {
	case strings.ContainsAny(path, "\n{") && err != nil: // it may hold a secret
		return File{}, fault.Usage.Errorf("--config takes the name of a file, not its content").WithHint("write it to a file, and give that file's name")
	case err != nil:
		return File{}, fault.Usage.Errorf("cannot read --config: %w", err).WithHint("name a YAML file")
	case len(data) > largestFile:
		return File{}, fault.Usage.Errorf("%s is larger than %d KiB, too large for a configuration", path, largestFile>>10).WithHint("check the name, or split it by cluster")
	}
	return Parse(path, data)
}

// Parse checks the file's shape. No error of it quotes a value, since a URL or a command may hold a secret.
func Parse(path string, data []byte) (File, error) {
	root, err := onlyDocument(path, data)
	if err != nil {
		return File{}, err
	}
	r, file := &reader{}, File{Path: path}
	top, err := r.pairs(Place{File: path, Line: root.Line}, root, flagName)
	if err != nil {
		return file, err
	}
	for _, p := range top {
		if p.key == "version" && (p.value.Kind != yaml.ScalarNode || p.value.Value != version) {
			return file, p.Errorf("this rotator reads only version %s", version).WithHint("upgrade rotator, or correct the version")
		}
	}
	for _, p := range top {
		switch p.key {
		case "version":
		case "defaults":
			file.Defaults, err = r.settings(p, "")
		case "clusters":
			file.Clusters, err = r.clusters(p)
		default:
			_, unknown := words.Choose("key", p.key, []string{"version", "defaults", "clusters"})
			err = p.Errorf("unknown key").WithHint("%s; flags go under defaults, or under a cluster's name in clusters", fault.HintOf(unknown))
		}
		if err != nil {
			return file, err
		}
	}
	return file, nil
}

func onlyDocument(path string, data []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, fault.Usage.Errorf("%s is empty", path).WithHint("%s", shapeHint)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fault.Usage.Errorf("%s is not valid YAML: %s", path, strings.TrimPrefix(err.Error(), "yaml: ")).
				WithHint("look for a tab, a no-break space or a ``` line that was pasted in; quote a value that holds a colon or begins with a sign; save it as UTF-8")
		case isNull(document.Content[0]):
		case root != nil:
			return nil, Place{File: path, Line: document.Line}.Errorf("a second document begins here").WithHint("put all clusters under one clusters key")
		default:
			root = document.Content[0]
		}
	}
}

// reader walks the nodes itself, because decoding them would lose the lines of keys, and quote values in errors.
type reader struct{ nodes int }

type pair struct {
	Place
	key   string
	value *yaml.Node
}

func (r *reader) clusters(of pair) ([]Cluster, error) {
	entries, err := r.pairs(of.Place, of.value, clusterName)
	if err == nil && len(entries) == 0 {
		err = of.Errorf("it names no cluster").WithHint("add one, or remove the key to let the defaults serve any cluster")
	}
	if err != nil {
		return nil, err
	}
	clusters := make([]Cluster, len(entries))
	for i, entry := range entries {
		clusters[i].Place, clusters[i].Name = entry.Place, entry.key
		if clusters[i].Settings, err = r.settings(entry, ""); err != nil {
			return nil, err
		}
	}
	return clusters, nil
}

func (r *reader) settings(of pair, command string) ([]Setting, error) {
	pairs, err := r.pairs(of.Place, of.value, flagName)
	if err != nil {
		return nil, err
	}
	var settings []Setting
	for _, p := range pairs {
		more := make([]Setting, 1)
		if p.key == "commands" && command == "" {
			more, err = r.commands(p)
		} else {
			more[0], err = r.setting(p, command)
		}
		if err != nil {
			return nil, err
		}
		settings = append(settings, more...)
	}
	return settings, nil
}

func (r *reader) commands(of pair) ([]Setting, error) {
	commands, err := r.pairs(of.Place, of.value, flagName)
	if err != nil {
		return nil, err
	}
	var settings []Setting
	for _, command := range commands {
		more, err := r.settings(command, command.key)
		if err != nil {
			return nil, err
		}
		settings = append(settings, more...)
	}
	return settings, nil
}

func (r *reader) setting(p pair, command string) (Setting, error) {
	s := Setting{Place: p.Place, Flag: p.key, Command: command, IsList: p.value.Kind == yaml.SequenceNode, Quoted: p.value.Style != 0}
	for _, item := range itemsOf(p.value) {
		switch item, err := r.visit(p.Place, item); {
		case err != nil:
			return s, err
		case isNull(item):
			return s, p.Errorf("it has no value").WithHint("give it one, or write [] for the flag's own default")
		case item.Kind != yaml.ScalarNode:
			return s, p.Errorf("a flag takes a value or a list of values, and this is nested deeper").
				WithHint("check the indentation, and quote a value that holds a colon; the flags of one command go under commands")
		case !strings.HasPrefix(item.ShortTag(), "!!") || item.ShortTag() == "!!binary":
			return s, p.Errorf("its value has a tag, which rotator does not resolve").WithHint("write the value itself, in quotes if it begins with !")
		default:
			s.Values = append(s.Values, item.Value)
		}
	}
	return s, nil
}

// plainKey is what may be shown. A line that lacks its colon can make a key of a secret.
var plainKey = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,252}$`)

// pairs reads a mapping, and after its own keys those that it merges in with <<.
func (r *reader) pairs(at Place, node *yaml.Node, normalize func(string) string) ([]pair, error) {
	node, err := r.visit(at, node)
	if err != nil || isNull(node) {
		return nil, err
	}
	if node.Kind != yaml.MappingNode {
		return nil, at.Errorf("expected lines of `key: value`, and found %s", kindNames[node.Kind]).WithHint("%s", shapeHint)
	}
	var pairs []pair
	var merged []*yaml.Node
	lineOf := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key, p := node.Content[i], pair{Place: at}
		p.Line, p.key = key.Line, normalize(key.Value)
		if p.value, err = r.visit(p.Place, node.Content[i+1]); err != nil {
			return nil, err
		}
		switch {
		case lineOf[p.key] > 0:
			return nil, p.Errorf("%s is given twice, first on line %d", p.key, lineOf[p.key]).WithHint("keep one; several values go in a list, as [a, b]")
		case key.ShortTag() == "!!merge":
			merged = itemsOf(p.value)
		case key.Kind != yaml.ScalarNode || !plainKey.MatchString(p.key):
			return nil, p.Errorf("this key cannot be the name of a flag or a cluster").WithHint("a name has letters, digits, dots and dashes, and is followed by a colon and a space")
		default:
			p.Keys = strings.TrimPrefix(at.Keys+" > "+p.key, " > ")
			pairs = append(pairs, p)
		}
		lineOf[p.key] = key.Line
	}
	for _, source := range merged {
		more, err := r.pairs(at, source, normalize)
		if err != nil {
			return nil, err
		}
		for _, p := range more {
			if lineOf[p.key] == 0 {
				pairs, lineOf[p.key] = append(pairs, p), p.Line
			}
		}
	}
	return pairs, nil
}

// visit follows an alias.
func (r *reader) visit(at Place, node *yaml.Node) (*yaml.Node, error) {
	if r.nodes++; r.nodes > mostNodes {
		return nil, at.Errorf("the file comes to more than %d values", mostNodes).WithHint("see whether an alias refers to itself")
	}
	if node.Kind == yaml.AliasNode {
		return node.Alias, nil
	}
	return node, nil
}

var kindNames = map[yaml.Kind]string{yaml.SequenceNode: "a list", yaml.ScalarNode: "a single value"}

func itemsOf(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func flagName(key string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(strings.TrimSpace(key), "--")), "_", "-")
}

func clusterName(key string) string {
	return strings.TrimRight(strings.ToLower(strings.TrimSpace(key)), ".")
}
