# kOps needs this Go release; the go command downloads it when it is missing.
export GOTOOLCHAIN := go1.27.3
export CGO_ENABLED := 0
export AWS_EC2_METADATA_DISABLED := true

TOOLS := $(CURDIR)/.tools
CONDA_PACKAGES := etcd=3.4.16 kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-node=1.34.3 \
	moto=5.1.22 flask flask-cors
GOLANGCI_LINT_VERSION := v2.15.0
# integration/lab names it too.
KOPS_VERSION := 1.36.2
KOPS := $(addprefix $(TOOLS)/kops-$(KOPS_VERSION)/,kops nodeup kops-controller kube-apiserver-healthcheck)
ACTIONLINT := $(TOOLS)/actionlint-1.7.12/bin/actionlint
GORELEASER := $(TOOLS)/goreleaser-2.11.2/bin/goreleaser

CONDA := $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
LAB_TOOLS := $(TOOLS)/lab/.installed-$(firstword $(shell echo '$(CONDA_PACKAGES)' | cksum))
GOLANGCI_LINT := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

.PHONY: build tools lint quick test test-real demo bench clean

build: ## bin/rotator and bin/lab
	go build -o bin/ ./cmd/rotator ./integration/cmd/lab/...

tools: $(LAB_TOOLS) $(KOPS) ## etcd, Kubernetes, moto and kOps' programs for the lab, into .tools/

$(LAB_TOOLS):
	@test -n "$(CONDA)" || { \
		echo "The lab's programs come from conda-forge, and none of micromamba, mamba or conda is on PATH."; \
		echo "micromamba is one file and needs no root: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"; \
		exit 1; }
	rm -rf $(TOOLS)/lab
	$(CONDA) create --yes --quiet --prefix $(TOOLS)/lab --override-channels --channel conda-forge $(CONDA_PACKAGES)
	touch $@

$(KOPS):
	GOBIN=$(@D) go install -ldflags "-s -w -X k8s.io/kops.Version=$(KOPS_VERSION)" k8s.io/kops/cmd/$(@F)@v$(KOPS_VERSION)

# Built from source, because a release binary refuses code for a newer Go than its own.
$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

# Each has a prefix of its own, named PACKAGE-VERSION.
$(ACTIONLINT) $(GORELEASER): PREFIX = $(abspath $(@D)/..)
$(ACTIONLINT) $(GORELEASER):
	@test -n "$(CONDA)" || { echo "$(@F) comes from conda-forge, and none of micromamba, mamba or conda is on PATH."; exit 1; }
	rm -rf $(PREFIX)
	$(CONDA) create --yes --quiet --prefix $(PREFIX) --override-channels --channel conda-forge $(subst -,=,$(notdir $(PREFIX)))

.PHONY: dist lint-workflows lint-alerts reference
dist: $(GORELEASER) ## archives for Linux and macOS, with checksums, into dist/
	VERSION=$$(git describe --tags --always --dirty 2>/dev/null || echo devel) \
		$(GORELEASER) release --snapshot --clean --parallelism 1 --timeout 2h --config $(or $(DIST_CONFIG),.goreleaser.yaml)

lint-workflows: $(ACTIONLINT)
	$(ACTIONLINT) deploy/github/*.yml

# conda-forge's prometheus lacks promtool. Debian's is only unpacked, which needs no root and starts no server.
PROMTOOL := $(or $(shell command -v promtool),$(TOOLS)/prometheus/usr/bin/promtool)
$(TOOLS)/prometheus/usr/bin/promtool:
	rm -rf $(TOOLS)/prometheus && mkdir -p $(TOOLS)/prometheus
	cd $(TOOLS)/prometheus && apt-get download -qq prometheus && dpkg-deb --extract prometheus_*.deb . && rm prometheus_*.deb && test -x $@ || \
		{ echo "Debian's prometheus package gave no promtool. Run apt-get update, or put promtool on PATH."; exit 1; }

lint-alerts: $(PROMTOOL)
	$(PROMTOOL) check rules deploy/prometheus/alerts.yaml
	$(PROMTOOL) test rules deploy/prometheus/alerts_test.yaml

reference: ## docs/commands.md, from the commands' own help
	go test ./internal/cli -run TestReferenceIsCurrent -update

lint: lint-workflows lint-alerts
lint: $(GOLANGCI_LINT) ## the compiler, go vet and golangci-lint, over tests too
	go build ./...
	go vet ./...
	$(GOLANGCI_LINT) run

# Left to itself, go turns cgo on where it finds a C compiler. The detector would sleep for a second as each process ends.
RACE = $(filter 1,$(shell env -u CGO_ENABLED go env CGO_ENABLED))
quick: ## the unit tests with their coverage, and with the race detector where cgo is there; and a sample of the model
	@GOGC=200 $(MAKE) --no-print-directory --keep-going -j 2 quick-units quick-model

.PHONY: quick-units quick-model
quick-units:
	$(if $(RACE),CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race,go test) -short -cover ./internal/... ./pkg/...

quick-model:
	go test -short -run '^(TestModel|TestSickClusters)' ./integration/model

FUZZTIME ?= 1m
GOVULNCHECK_VERSION := v1.10.0
.PHONY: fuzz vuln
fuzz: ## each fuzz test, for $(FUZZTIME)
	grep -rHo --include='*_test.go' '^func Fuzz[[:alnum:]]*' internal pkg | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) "./$${file%/*}" || exit; done

vuln: ## known vulnerabilities in what the command calls; needs to reach their database
	go run golang.org/x/vuln/cmd/govulncheck@$(GOVULNCHECK_VERSION) ./cmd/rotator

demo: build $(LAB_TOOLS) ## rotate a lab under traffic
	integration/demo.sh

bench: build tools ## the figures in docs/performance.md; takes over an hour, on an otherwise idle machine
	go test -p 1 -run '^$$' -bench . -benchtime 1x -timeout 3h -v ./integration/bench ./integration/model ./integration/workloads

test: build tools ## every test but those of test-real
	go test -p 1 -timeout 60m ./...

test-real: build tools ## the further scenarios on real machines; needs root, and $ROTATOR_ETCD_MANAGER for some
	ROTATOR_TEST_REAL=1 go test -p 1 -timeout 3h -v -run '^TestRealMachines' ./integration

# Helm renders the chart for the controller's tests. It has its own prefix, so that its version can move alone.
HELM_VERSION := 4.2.0
HELM := $(TOOLS)/helm-$(HELM_VERSION)/bin/helm
IMAGE ?= localhost/rotator:devel

.PHONY: image bench-workloads
tools: $(HELM)

$(HELM): | $(LAB_TOOLS)
	$(CONDA) create --yes --quiet --prefix $(TOOLS)/helm-$(HELM_VERSION) --override-channels --channel conda-forge kubernetes-helm=$(HELM_VERSION)

image: ## dist/rotator-image.tar, named $(IMAGE), for $(GOARCH); needs no Docker daemon
	GOOS=linux go build -ldflags='-s -w' -o dist/image/rotator ./cmd/rotator
	GOOS= GOARCH= go run ./deploy/image -binary dist/image/rotator -tag $(IMAGE) -output dist/rotator-image.tar

bench-workloads: build tools ## the controller, beside the binaries at $ROTATOR_BENCH_RELOADER and $ROTATOR_BENCH_WAVE
	go test -run '^$$' -bench . -benchtime 1x -timeout 30m -v ./integration/workloads

clean:
	rm -rf bin dist
